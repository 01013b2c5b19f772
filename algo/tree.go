package algo

import (
	"fmt"
	"math/bits"
)

// Tree returns one half, 0 or 1, of NCCL's double binary tree AllReduce. NCCL runs
// half 0 on the first half of its channels, and half 1 on the rest.
//
// The trees join nodes of ranksPerNode consecutive ranks, and each node is a chain;
// so on one node, which 0 also selects, a tree is a plain chain. Each link carries
// all the bytes once up and once down: 2(g-1) + 2 log2(N) steps for N nodes of g ranks.
// It follows graph/trees.cc and graph/connect.cc of NCCL 2.30.7, in the balanced pattern.
func Tree(ranks, ranksPerNode, half int) (*Schedule, error) {
	if ranksPerNode < 0 || half < 0 || half > 1 {
		return nil, fmt.Errorf("algo: tree: %d ranks per node and half %d, want at least 0, and 0 or 1", ranksPerNode, half)
	}
	if ranksPerNode == 0 || ranksPerNode > ranks {
		ranksPerNode = ranks
	}
	t := nodeTree{ranks, ranksPerNode, half}
	return Build(Spec{Name: "tree", Collective: AllReduce, Ranks: ranks, Chunks: 1}, func(p *Rank) {
		parent, children := t.parent(p.ID), t.children(p.ID)
		up, partial := p.Lane(none, parent), In(0)
		for _, child := range children {
			up.From(child, 0).RecvReduceCopy(partial, Out(0))
			partial = Out(0)
		}
		down := up
		switch {
		case parent != none:
			up.Send(partial)
			down = p.Lane(parent, none)
			down.Recv(Out(0))
		case ranks == 1:
			up.Copy(partial, Out(0))
		}
		for _, child := range children {
			down.To(child, 0).Send(Out(0))
		}
	})
}

const none = -1

// nodeTree is one half of the double tree.
type nodeTree struct{ ranks, perNode, half int }

func (t nodeTree) nodes() int { return (t.ranks + t.perNode - 1) / t.perNode }

// vertex returns a node's place in the binary tree. Half 1 mirrors an even number
// of nodes and shifts an odd one, so that half 0's leaves become inner vertices.
func (t nodeTree) vertex(node int) int { return t.rename(node, -1) }

func (t nodeTree) node(vertex int) int { return t.rename(vertex, 1) }

func (t nodeTree) rename(v, shift int) int {
	switch n := t.nodes(); {
	case t.half == 0:
		return v
	case n%2 == 0:
		return n - 1 - v
	default:
		return (v + shift + n) % n
	}
}

func (t nodeTree) head(vertex int) int { return t.node(vertex) * t.perNode }

// firstChildPort is the rank to which a vertex's first child attaches: the second
// in its chain, if there is one. The second child attaches to the head.
func (t nodeTree) firstChildPort(vertex int) int {
	return min(t.head(vertex)+min(1, t.perNode-1), t.ranks-1)
}

func (t nodeTree) parent(rank int) int {
	v := t.vertex(rank / t.perNode)
	switch low := v & -v; {
	case rank != t.head(v):
		return rank - 1
	case v == 0:
		return none
	case v&(2*low) == 0 && v+low < t.nodes():
		return t.firstChildPort(v + low)
	default:
		return t.head(v - low)
	}
}

// children returns the ranks whose partial results a rank takes in, in that order.
func (t nodeTree) children(rank int) []int {
	var children []int
	if next := rank + 1; next < t.ranks && next%t.perNode != 0 {
		children = append(children, next)
	}
	v := t.vertex(rank / t.perNode)
	reach := v & -v / 2
	if v == 0 {
		reach = 1 << bits.Len(uint(t.nodes()))
	} else if reach > 0 && rank == t.firstChildPort(v) {
		children = append(children, t.head(v-reach))
	}
	for v+reach >= t.nodes() {
		reach /= 2
	}
	if reach > 0 && rank == t.head(v) {
		children = append(children, t.head(v+reach))
	}
	return children
}
