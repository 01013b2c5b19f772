package algo

// RecursiveDoubling exchanges with the ranks at distances 1, 2, 4 and so on.
//
// AllReduce takes L steps of M bytes. Other than a power of two of ranks takes floor(log2 n),
// and 2 more to fold in the rest. AllGather takes L steps and fM bytes, and needs a power of two.
func RecursiveDoubling(params Params) (*Schedule, error) {
	spec, err := params.spec("recursive-doubling", AllReduce, AllGather)
	if err != nil {
		return nil, err
	}
	if spec.Collective == AllReduce {
		return folded(spec, xorPairing, exchangeWhole)
	}
	if err := spec.needPowerOfTwo(); err != nil {
		return nil, err
	}
	return spec.build(func(p *Rank) {
		l := p.Lane(noPeer, noPeer)
		l.Copy(In(0), Out(p.ID))
		for held := 1; held < spec.Ranks; held *= 2 {
			partner := p.ID ^ held
			l.To(partner, 0).Send(Out(p.ID&-held).Span(held, 1))
			l.From(partner, 0).Recv(Out(partner&-held).Span(held, 1))
		}
	})
}

func exchangeWhole(b butterfly, data func(int) Chunk) {
	b.Phase("exchange")
	for step := range b.steps() {
		b.meet(step)
		b.Send(data(0))
		b.RecvReduceCopy(data(0), Out(0))
		data = Out
	}
}
