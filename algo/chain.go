package algo

// Chain pipelines Reduce or Broadcast through the ranks in order, in Pieces pieces, as
// NCCL does. It takes n-2+k steps of M/k bytes.
func Chain(params Params) (*Schedule, error) {
	spec, err := params.spec("chain", Reduce, Broadcast)
	if err != nil {
		return nil, err
	}
	spec.Chunks = params.pieces()
	return spec.build(func(p *Rank) {
		passAlong(p.Lane(p.ID-1, p.ID+1), spec, spec.afterRoot(p.ID), 0, spec.Chunks)
	})
}

// afterRoot numbers the ranks from the root on.
func (s Spec) afterRoot(rank int) int { return (rank - s.Root + s.Ranks) % s.Ranks }

// passAlong is a rank's part in a chain that carries some chunks from, or to, the root.
func passAlong(l *Lane, spec Spec, afterRoot, first, chunks int) {
	in, out := In(first), Out(first)
	if chunks > 1 {
		in, out = in.Step(1), out.Step(1)
	}
	l.Times(chunks)
	switch reduce := spec.Collective == Reduce; {
	case reduce && afterRoot == 0:
		l.RecvReduceCopy(in, out)
	case reduce && afterRoot == 1:
		l.Send(in)
	case reduce:
		l.RecvReduceSend(in)
	case afterRoot == 0:
		l.Send(in)
		l.Copy(In(first).Span(chunks, 1), Out(first).Span(chunks, 1))
	case afterRoot == spec.Ranks-1:
		l.Recv(out)
	default:
		l.RecvCopySend(out)
	}
}
