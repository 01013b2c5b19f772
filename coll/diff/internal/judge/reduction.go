package judge

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/intmath"
)

// packBytes is the unit in which NCCL cuts a buffer into channels and chunks.
const packBytes = 16

// A reduction is a checked Call that reduces. Its elements are those of one input:
// element block*columns + column. ReduceScatter has a block for each rank, the others one.
type reduction struct {
	*Call
	blocks, columns int
	scalars         []uint64 // what each rank multiplies its input by; nil if nothing
}

func newReduction(c *Call) *reduction {
	r := &reduction{Call: c, blocks: 1}
	if c.Kind == backend.ReduceScatter {
		r.blocks = c.ranks()
	}
	r.columns = len(c.Inputs[0]) / c.Type.Size() / r.blocks
	switch {
	case c.Op == dtype.PreMulSum:
		r.scalars = c.Scalars
	case c.Op == dtype.Avg && c.Type.IsFloat():
		r.scalars = slices.Repeat([]uint64{c.Type.AvgScalar(c.ranks())}, c.ranks())
	}
	return r
}

func (r *reduction) elements() int { return r.blocks * r.columns }

// pack returns the elements in packBytes.
func (r *reduction) pack() int { return packBytes / r.Type.Size() }

// columnsIn returns the whole packs of columns that hold at least the given bytes of an input.
func (r *reduction) columnsIn(bytes int) int {
	return roundUp(intmath.CeilDiv(bytes, r.blocks*r.Type.Size()), r.pack())
}

func (r *reduction) biased() bool { return r.Kind == backend.AllReduceWithBias }

func (r *reduction) toAll() bool { return r.Kind == backend.AllReduce || r.biased() }

// copies reports whether the output is the input, byte for byte.
func (r *reduction) copies() bool { return r.ranks() == 1 && r.scalars == nil && !r.biased() }

func (r *reduction) dependsOnOrder() bool {
	return r.Type.IsFloat() && r.Op != dtype.Min && r.Op != dtype.Max && r.ranks() > 1
}

func (r *reduction) hasWant() bool { return len(r.Want) > 0 }

func (r *reduction) identical() bool {
	for rank, want := range r.Want {
		if r.outputBytes(rank) > 0 && firstDifference(r.Type, want, r.Got[rank], !r.copies()) != none {
			return false
		}
	}
	return r.hasWant()
}

// before returns what a rank's output held before the call, or nil if that is not known.
func (r *reduction) before(rank int) []byte {
	if rank < len(r.Before) && len(r.Before[rank]) == r.outputBytes(rank) {
		return r.Before[rank]
	}
	return nil
}

// holders returns the ranks from and up to which element i is output, and its index there.
func (r *reduction) holders(i int) (from, to, index int) {
	switch {
	case r.toAll():
		return 0, r.ranks(), i
	case r.Kind == backend.Reduce:
		return r.Root, r.Root + 1, i
	}
	return i / r.columns, i/r.columns + 1, i % r.columns
}

// output returns element i as the first rank that holds it got it.
func (r *reduction) output(i int) uint64 {
	rank, _, index := r.holders(i)
	return r.Type.Load(r.Got[rank], index)
}

// withBias returns what a rank outputs if element i reduces to the given value.
func (r *reduction) withBias(rank, i int, reduced uint64) uint64 {
	if !r.biased() {
		return reduced
	}
	return r.Type.Hop(r.Op, reduced, r.Type.Load(r.Biases[rank], i))
}

// gives reports whether reducing element i to the given value makes the outputs.
// Without a bias it looks at one rank: disagreement compares the others.
func (r *reduction) gives(i int, reduced uint64) bool {
	if !r.biased() {
		return same(r.Type, reduced, r.output(i))
	}
	for rank, got := range r.Got {
		if !same(r.Type, r.withBias(rank, i, reduced), r.Type.Load(got, i)) {
			return false
		}
	}
	return true
}

// element describes element i of a rank's output.
func (r *reduction) element(rank, i int, possible string) *Element {
	_, _, index := r.holders(i)
	e := &Element{Type: r.Type, Rank: rank, Index: index, Got: r.Type.Load(r.Got[rank], index), Possible: possible}
	for _, input := range r.Inputs {
		e.Inputs = append(e.Inputs, r.Type.Load(input, i))
	}
	return e
}

// disagreement returns the first element of an AllReduce in which a rank differs from rank 0, or nil.
func (r *reduction) disagreement() *Element {
	if r.Kind != backend.AllReduce {
		return nil
	}
	for rank, got := range r.Got {
		if i := firstDifference(r.Type, r.Got[0], got, true); i != none {
			return r.element(rank, i, withBits(r.Type, r.output(i))+", as on rank 0")
		}
	}
	return nil
}

// firstMistake checks a reduction that has one right answer.
func (r *reduction) firstMistake() *Element {
	t := r.Type
	for i := range r.elements() {
		reduced := r.onlyAnswer(i)
		from, to, index := r.holders(i)
		for rank := from; rank < to; rank++ {
			want, got := r.withBias(rank, i, reduced), t.Load(r.Got[rank], index)
			if want != got && (r.copies() || !same(t, want, got)) {
				return r.element(rank, i, withBits(t, want))
			}
		}
	}
	return nil
}

func (r *reduction) onlyAnswer(i int) uint64 {
	t := r.Type
	var reduced uint64
	for rank, input := range r.Inputs {
		x := t.Load(input, i)
		if r.scalars != nil {
			x = t.Hop(dtype.Prod, r.scalars[rank], x)
		}
		if rank > 0 {
			x = t.Hop(r.Op, reduced, x)
		}
		reduced = x
	}
	if r.Op == dtype.Avg && !t.IsFloat() {
		return t.Divide(reduced, r.ranks())
	}
	return reduced
}

// describe returns the elements of a range of columns in words.
func (r *reduction) describe(from, to int) string {
	if to == from+1 {
		return fmt.Sprintf("element %d", from)
	}
	return fmt.Sprintf("elements %d-%d", from, to-1)
}
