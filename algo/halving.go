package algo

// RecursiveHalving is a ReduceScatter that exchanges half of the data, then a quarter, and
// so on. It takes L steps and fM bytes, and needs a power of two of ranks.
func RecursiveHalving(params Params) (*Schedule, error) {
	spec, err := params.spec("recursive-halving", ReduceScatter)
	if err == nil {
		err = spec.needPowerOfTwo()
	}
	if err != nil {
		return nil, err
	}
	spec.Scratch = spec.Ranks / 2 // numbers wrap, so it holds either half
	return spec.build(func(p *Rank) {
		l, data := p.Lane(noPeer, noPeer), In
		for size := spec.Ranks / 2; size > 0; size, data = size/2, Scratch {
			partner, kept := p.ID^size, p.ID&-size
			sum := Scratch(kept).Span(size, 1)
			if size == 1 {
				sum = Out(0)
			}
			l.To(partner, 0).Send(data(kept^size).Span(size, 1))
			l.From(partner, 0).RecvReduceCopy(data(kept).Span(size, 1), sum)
		}
	})
}

// HalvingDoubling is Rabenseifner's AllReduce: it halves the data as it doubles the distance,
// then retraces its steps. It takes 2L steps and 2fM bytes. Other than a power of two of
// ranks takes 2 floor(log2 n), and 2 more of M bytes to fold in the rest.
func HalvingDoubling(p Params) (*Schedule, error) {
	return halvingDoubling("halving-doubling", p, xorPairing)
}

func halvingDoubling(name string, params Params, pair pairing) (*Schedule, error) {
	spec, err := params.spec(name, AllReduce)
	if err != nil {
		return nil, err
	}
	spec.Chunks = floorPowerOfTwo(spec.Ranks)
	return folded(spec, pair, halveThenDouble)
}

func halveThenDouble(b butterfly, data func(int) Chunk) {
	kept, size := 0, b.members
	b.Phase(reduceScatterPhase)
	for step := range b.steps() {
		if size /= 2; b.meet(step) {
			kept += size
		}
		b.Send(data(kept^size).Span(size, 1))
		b.RecvReduceCopy(data(kept).Span(size, 1), Out(kept).Span(size, 1))
		data = Out
	}
	b.Phase(allGatherPhase)
	for step := b.steps() - 1; step >= 0; step-- {
		b.meet(step)
		b.Send(Out(kept).Span(size, 1))
		b.Recv(Out(kept^size).Span(size, 1))
		kept, size = kept&^size, 2*size
	}
}
