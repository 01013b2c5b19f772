package algo

import (
	"math/bits"

	"github.com/goccl/goccl/internal/intmath"
)

// PAT is parallel aggregated trees: a binomial tree for each block, all shifted copies
// of one, in which the farthest hops carry the least. It sends fM bytes for any number of ranks.
//
// A message holds up to 1/Pieces of the largest that it could, as if a staging buffer were
// that small. So it takes L steps with one piece, and up to n-1 with more.
func PAT(params Params) (*Schedule, error) {
	spec, err := params.spec("pat", ReduceScatter, AllGather)
	if err != nil {
		return nil, err
	}
	n := spec.Ranks
	t := shiftedTrees{n, max(1, intmath.CeilDiv(n/2, params.pieces()))}
	if err := spec.needRoomFor(2 * (n/t.limit + bits.Len(uint(n)))); err != nil {
		return nil, err
	}
	if spec.Collective == AllGather {
		return spec.build(t.allGather)
	}
	spec.Scratch = intmath.CeilDiv(n, 2)
	return spec.build(t.reduceScatter)
}

// shiftedTrees has a limit on the blocks of a message.
type shiftedTrees struct{ ranks, limit int }

// messages yields those that cross a distance. The rank nearer to the blocks' owners is
// ahead of the first owner by behind, and of each further one by twice the distance more.
func (t shiftedTrees) messages(distance int, yield func(behind, count int)) {
	blocks := intmath.CeilDiv(t.ranks-distance, 2*distance)
	for sent := 0; sent < blocks; sent += t.limit {
		yield(2*distance*sent, min(t.limit, blocks-sent))
	}
}

func (t shiftedTrees) allGather(p *Rank) {
	r, l := p.ID, p.Lane(noPeer, noPeer)
	l.Copy(In(0), Out(r))
	for d := floorPowerOfTwo(t.ranks - 1); d > 0; d /= 2 {
		t.messages(d, func(behind, count int) {
			l.To(r+d, 0).Send(Out(r-behind).Span(count, -2*d))
			l.From(r-d, 0).Recv(Out(r-d-behind).Span(count, -2*d))
		})
	}
}

// reduceScatter retraces allGather. Scratch(i) sums the block of the rank 2i behind.
func (t shiftedTrees) reduceScatter(p *Rank) {
	r, n, l := p.ID, t.ranks, p.Lane(noPeer, noPeer)
	if n%2 == 1 { // the first step adds nothing to this one
		l.Copy(In(r+1), Scratch(n/2))
	}
	for d := 1; d < n; d *= 2 {
		t.messages(d, func(behind, count int) {
			sum := Scratch(behind/2).Span(count, d)
			kept, sent := sum, Scratch((behind+d)/2).Span(count, d)
			if d == 1 {
				kept, sent = In(r-behind).Span(count, -2), In(r-behind-1).Span(count, -2)
			}
			if 2*d >= n {
				sum = Out(0)
			}
			l.To(r-d, 0).Send(sent)
			l.From(r+d, 0).RecvReduceCopy(kept, sum)
		})
	}
}
