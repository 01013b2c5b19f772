package algo

import "slices"

// ScatterAllGather broadcasts a large message: a [Binomial] tree scatters it, and a ring
// gathers it on every rank. It takes L+n-1 steps and 2fM bytes.
func ScatterAllGather(params Params) (*Schedule, error) {
	spec, err := params.spec("scatter-allgather", Broadcast)
	if err != nil {
		return nil, err
	}
	n := spec.Ranks
	spec.Chunks = n
	return spec.build(func(p *Rank) {
		r, v, data := p.ID, binomialTree(spec, params.Radix, p.ID), In
		l := p.Lane(v.parent, noPeer).Phase("scatter")
		if !v.isRoot {
			data = Out
			l.Recv(Out(r).Span(v.size, 1))
		}
		for _, child := range slices.Backward(v.children) {
			l.To(child.rank, 0).Send(data(child.rank).Span(child.size, 1))
		}

		l.Phase(allGatherPhase).From(r-1, 0).To(r+1, 0)
		switch spec.afterRoot(r) { // the root has everything, so the ring is open before it
		case 0:
			l.Times(n - 1).Send(In(r).Step(-1))
			l.Copy(In(0).Span(n, 1), Out(0).Span(n, 1))
		case n - 1:
			l.Times(n - 1).Recv(Out(r - 1).Step(-1))
		default:
			l.Send(Out(r))
			l.Times(n - 2).RecvCopySend(Out(r - 1).Step(-1))
			l.Recv(Out(r + 1))
		}
	})
}
