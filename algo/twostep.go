package algo

// TwoStep is an AllToAll for N full nodes of g = RanksPerNode ranks. The ranks of a node first
// regroup their blocks, so that each holds all that are for its counterparts on other nodes.
// A rank sends g-1 messages of M/g bytes in its node, then N-1 of M/N over the network.
func TwoStep(params Params) (*Schedule, error) {
	spec, err := params.spec("two-step", AllToAll)
	if err == nil {
		err = spec.needGroupsOf(params.perNode())
	}
	if err != nil {
		return nil, err
	}
	n, g := spec.Ranks, params.perNode()
	nodes := n / g
	spec.Scratch = n
	return spec.build(func(p *Rank) {
		r, local := p.ID, p.ID%g
		first := r - local
		l := p.Lane(noPeer, noPeer).Phase("inside").Within(first, first+g)
		// Columns do not wrap as ranks do, so those after this rank's and those before it go apart.
		l.To(r+1, 1).Times(g - 1 - local).Send(In(local+1).Step(1).Span(nodes, g))
		l.To(first, 1).Times(local).Send(In(0).Step(1).Span(nodes, g))
		l.Copy(In(local).Span(nodes, g), Scratch(local).Span(nodes, g))
		l.From(r-1, -1).Times(local).Recv(Scratch(local-1).Step(-1).Span(nodes, g))
		l.From(first-1, -1).Times(g - 1 - local).Recv(Scratch(g-1).Step(-1).Span(nodes, g))

		l.Phase("across").Within(0, n)
		l.To(r+g, g).Times(nodes - 1).Send(Scratch(first+g).Step(g).Span(g, 1))
		l.Copy(Scratch(first).Span(g, 1), Out(first).Span(g, 1))
		l.From(r-g, -g).Times(nodes - 1).Recv(Out(first-g).Step(-g).Span(g, 1))
	})
}
