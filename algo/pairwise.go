package algo

// Pairwise is an AllToAll in which step s sends to the rank s ahead, and receives from the
// one s behind. It takes n-1 steps and fM bytes, out of place.
func Pairwise(params Params) (*Schedule, error) {
	spec, err := params.spec("pairwise", AllToAll)
	if err != nil {
		return nil, err
	}
	spec.Placement = OutOfPlace
	return spec.build(func(p *Rank) {
		r, n := p.ID, spec.Ranks
		send, recv := p.Lane(noPeer, r+1), p.Lane(noPeer, noPeer).From(r-1, -1)
		send.Send(In(r + 1))
		send.To(r+2, 1).Times(n-2).After(recv, 0, 1).Send(In(r + 2).Step(1))
		send.Copy(In(r), Out(r))
		recv.Times(n - 1).Recv(Out(r - 1).Step(-1))
	})
}

// PairwiseXOR is an AllToAll in which step s exchanges with rank r xor s. It takes n-1 steps
// and fM bytes, and works in place. It needs a power of two of ranks, up to 2048.
func PairwiseXOR(params Params) (*Schedule, error) {
	spec, err := params.spec("pairwise-xor", AllToAll)
	if err == nil {
		err = spec.needPowerOfTwo()
	}
	if err == nil {
		err = spec.needRoomFor(2 * spec.Ranks)
	}
	if err != nil {
		return nil, err
	}
	return spec.build(func(p *Rank) {
		l := p.Lane(noPeer, noPeer)
		for step := 1; step < spec.Ranks; step++ {
			partner := p.ID ^ step
			l.To(partner, 0).Send(In(partner))
			l.From(partner, 0).Recv(Out(partner))
		}
		l.Copy(In(p.ID), Out(p.ID))
	})
}
