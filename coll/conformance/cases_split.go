package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// addSplits splits at random, twice over, and uses every call on the children.
func addSplits(p *plan) {
	for ranks := 1; ranks <= sweptRanks; ranks++ {
		p.add(testCase{
			name: fmt.Sprintf("split/ranks=%d", ranks), ranks: ranks, slow: ranks%4 != 1,
			run: func(r *rank) error { return p.splitAtRandom(r, 2) },
		})
	}
}

func (p *plan) splitAtRandom(r *rank, depth int) error {
	if depth == 0 {
		return nil
	}
	colors, keys := make([]int, r.size), make([]int, r.size)
	for i := range colors {
		colors[i] = []int{0, 0, 0, 1, math.MaxInt32, coll.NoColor}[r.common.IntN(6)]
		keys[i] = []int{math.MinInt32, -1, 0, 0, 1, math.MaxInt32}[r.common.IntN(6)]
	}
	var members []int
	for i, color := range colors {
		if color == colors[r.id] && color != coll.NoColor {
			members = append(members, i)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
	child, err := r.checkSplit(colors[r.id], keys[r.id], members)
	if err != nil {
		return err
	}
	if child != nil {
		err := inTurn(
			func() error { return p.eachCallAlone(child) },
			func() error { return p.splitAtRandom(child, depth-1) },
			func() error { return child.comm.Finalize(r.ctx) },
			child.comm.Close,
		)
		if err != nil {
			return fmt.Errorf("as rank %d of the child of ranks %v: %w", child.id, members, err)
		}
	}
	return r.stillWorks()
}

func (p *plan) eachCallAlone(r *rank) error {
	for _, s := range p.oneOfEachKind(r) {
		if err := r.check(r.anyStyle(), r.exactParts(s, 37, r.common.IntN(r.size))...); err != nil {
			return err
		}
	}
	return nil
}

// checkSplit splits, and checks that the child has the given old ranks, in order.
func (r *rank) checkSplit(color, key int, members []int) (*rank, error) {
	what := fmt.Sprintf("Split with color %d and key %d", color, key)
	child, err := r.split(color, key)
	switch want := slices.Index(members, r.id); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", what, err)
	case child == nil && len(members) == 0:
		return nil, nil
	case child == nil:
		return nil, fmt.Errorf("%s: got no communicator, want rank %d of %d", what, want, len(members))
	case len(members) == 0:
		return nil, fmt.Errorf("%s: got rank %d of %d, want no communicator", what, child.id, child.size)
	case child.id != want || child.size != len(members):
		return nil, fmt.Errorf("%s: got rank %d of %d, want rank %d of %d", what, child.id, child.size, want, len(members))
	}
	roll := part{signature: signature{kind: backend.AllGather, typ: dtype.Int32}, send: encode(dtype.Int32, float64(r.id))}
	for _, member := range members {
		roll.want = append(roll.want, encode(dtype.Int32, float64(member))...)
	}
	if err := child.check(style{}, roll); err != nil {
		return nil, fmt.Errorf("%s: gathering the old ranks: %w", what, err)
	}
	return child, nil
}
