package algo

import "github.com/goccl/goccl/internal/schedule"

// cellNumber returns the memory behind a chunk of a span. If a schedule may run in place,
// its input and output share cells, so that it is ordered for both kinds of call.
func cellNumber(shape *schedule.Shape, s span, chunk int) int {
	return shape.Origin(int(s.rank), s.area, shape.Placement != OutOfPlace) + s.index.At(0, chunk)
}

const pageCells = 16

// cellTable has a T for each cell of each rank. It stores only the pages that are used.
type cellTable[T any] struct {
	shape *schedule.Shape
	pages map[[2]int32]*[pageCells]T
}

func newCellTable[T any](shape *schedule.Shape) cellTable[T] {
	return cellTable[T]{shape, make(map[[2]int32]*[pageCells]T)}
}

func (t cellTable[T]) at(s span, chunk int) *T {
	number := cellNumber(t.shape, s, chunk)
	key := [2]int32{s.rank, int32(number / pageCells)}
	page := t.pages[key]
	if page == nil {
		page = new([pageCells]T)
		t.pages[key] = page
	}
	return &page[number%pageCells]
}
