package main

import "github.com/goccl/goccl/algo"

// rotatedTrees is an AllReduce that sums each rank's chunk up a binary tree of its own, with
// that rank as the root, and copies it down again. It sends as little as a ring, over paths
// of 2 log n links rather than 2(n-1).
func rotatedTrees(params algo.Params) (*algo.Schedule, error) {
	n := params.Ranks
	spec := algo.Spec{Name: "rotated-trees", Collective: algo.AllReduce, Ranks: n, Chunks: n, Placement: algo.InPlace}
	return algo.Compile(spec, func(p *algo.Program) {
		for root := range n {
			vertex := func(v int) algo.Place { return algo.Out(root).On(root + v) }
			for v := n - 1; v > 0; v-- {
				p.Reduce(vertex(v), vertex((v-1)/2))
			}
			for v := 1; v < n; v++ {
				p.Copy(vertex((v-1)/2), vertex(v))
			}
		}
	})
}
