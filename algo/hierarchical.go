package algo

// Hierarchical is an AllReduce of rings, for N full nodes of g = RanksPerNode ranks. It takes
// 2(g-1) steps of M/g bytes inside the nodes, and 2(N-1) of M/n across them.
// See [Compose], also for Pieces.
func Hierarchical(p Params) (*Schedule, error) {
	return compose("hierarchical", p, p.perNode(), Ring, Ring, Ring)
}

// Torus is [Hierarchical] on the rows and columns of a grid, in both directions of each,
// with the same steps and bytes. A row is a node if there are several full ones of
// several ranks. Otherwise the grid is as square as it can be.
func Torus(p Params) (*Schedule, error) {
	const name = "torus"
	if _, err := p.spec(name, AllReduce); err != nil {
		return nil, err
	}
	row := p.perNode()
	if row == 1 || row == p.Ranks || p.Ranks%row != 0 {
		for rows := 1; rows*rows <= p.Ranks; rows++ {
			if p.Ranks%rows == 0 {
				row = p.Ranks / rows
			}
		}
	}
	return compose(name, p, row, BidirectionalRing, BidirectionalRing, BidirectionalRing)
}
