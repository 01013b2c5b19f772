package algo

// Ring returns NCCL's ring algorithm for a collective, in which each rank sends to
// the next. The root matters to Reduce and Broadcast only.
//
// For n ranks and M bytes, AllReduce takes 2(n-1) steps of M/n bytes, and
// ReduceScatter and AllGather take n-1. Reduce and Broadcast pass all M bytes
// along a chain of n-1 links. The order is that of runRing in NCCL 2.30.7's
// src/device: a reduction starts at the rank after the one that owns its result.
func Ring(params Params) (*Schedule, error) {
	c, ranks, root := params.Collective, params.Ranks, params.Root
	spec := Spec{Name: "ring", Collective: c, Ranks: ranks, Chunks: ranks}
	if c.Rooted() {
		spec.Root, spec.Chunks = root, 1
	}
	return Build(spec, func(p *Rank) {
		l := p.Lane(p.ID-1, p.ID+1)
		afterRoot := (p.ID - root + ranks) % ranks
		switch {
		case ranks == 1:
			l.Copy(In(0), Out(0))
		case c == AllReduce:
			reduceAround(l, p.ID, ranks)
			l.RecvReduceCopySend(In(p.ID), Out(p.ID))
			gatherAround(l, p.ID, ranks)
		case c == ReduceScatter:
			reduceAround(l, p.ID, ranks)
			l.RecvReduceCopy(In(p.ID), Out(0))
		case c == AllGather:
			l.Copy(In(0), Out(p.ID))
			l.Send(In(0))
			gatherAround(l, p.ID, ranks)
		case c == Reduce:
			reduceAlongChain(l, afterRoot)
		default:
			broadcastAlongChain(l, afterRoot, ranks)
		}
	})
}

func reduceAround(l *Lane, rank, ranks int) {
	l.Send(In(rank - 1))
	l.Times(ranks - 2).RecvReduceSend(In(rank - 2).Step(-1))
}

func gatherAround(l *Lane, rank, ranks int) {
	l.Times(ranks - 2).RecvCopySend(Out(rank - 1).Step(-1))
	l.Recv(Out(rank + 1))
}

func reduceAlongChain(l *Lane, afterRoot int) {
	switch afterRoot {
	case 0:
		l.RecvReduceCopy(In(0), Out(0))
	case 1:
		l.Send(In(0))
	default:
		l.RecvReduceSend(In(0))
	}
}

func broadcastAlongChain(l *Lane, afterRoot, ranks int) {
	switch afterRoot {
	case 0:
		l.Send(In(0))
		l.Copy(In(0), Out(0))
	case ranks - 1:
		l.Recv(Out(0))
	default:
		l.RecvCopySend(Out(0))
	}
}
