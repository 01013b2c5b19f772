package algo_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/internal/schedule"
)

// treeShape reads a tree off its schedule: each rank's children in the order of its
// fold, and its parent or -1.
func treeShape(t *testing.T, ranks, perNode, half int) (parents []int, children [][]int) {
	t.Helper()
	s, err := algo.Tree(algo.Params{Collective: algo.AllReduce, Ranks: ranks, RanksPerNode: perNode})
	require.NoError(t, err)
	parents, children = slices.Repeat([]int{-1}, ranks), make([][]int, ranks)
	for rank := range ranks {
		for _, lane := range form(s).Lanes(rank) {
			if step := lane.Runs[0].Step(0); lane.Channel == half && step.Action.Has(schedule.Receive) && step.Action.Has(schedule.Read) {
				require.Equal(t, -1, parents[step.Sender], "rank %d has two parents", step.Sender)
				parents[step.Sender], children[rank] = rank, append(children[rank], step.Sender)
			}
		}
	}
	return parents, children
}

func drawTree(children [][]int, rank int) string {
	var below []string
	for _, child := range children[rank] {
		below = append(below, drawTree(children, child))
	}
	switch len(below) {
	case 0:
		return fmt.Sprint(rank)
	case 1:
		return fmt.Sprintf("%d-%s", rank, below[0])
	}
	return fmt.Sprintf("%d-{%s}", rank, strings.Join(below, ","))
}

func TestTreeShapes(t *testing.T) {
	for _, tt := range []struct {
		name                 string
		ranks, perNode, half int
		want                 string
	}{
		{"one rank", 1, 1, 1, "0"},
		{"four nodes", 4, 1, 0, "0-2-{1,3}"},
		{"four nodes, mirrored", 4, 1, 1, "3-1-{2,0}"},
		{"five nodes", 5, 1, 0, "0-4-2-{1,3}"},
		{"five nodes, shifted", 5, 1, 1, "1-0-3-{2,4}"},
		// The next three are drawn in NCCL's graph/trees.cc.
		{"fourteen nodes", 14, 1, 0, "0-8-{4-{2-{1,3},6-{5,7}},12-{10-{9,11},13}}"},
		{"twelve nodes, mirrored", 12, 1, 1, "11-3-{7-{9-{10,8},5-{6,4}},1-{2,0}}"},
		{"thirteen nodes, shifted", 13, 1, 1, "1-9-{5-{3-{2,4},7-{6,8}},0-11-{10,12}}"},
		{"one node is a chain", 4, 0, 1, "0-1-2-3"},
		{"a node larger than the communicator", 3, 8, 0, "0-1-2"},
		{"the first child joins the second rank", 8, 2, 0, "0-{1,4-{5-2-3,6-7}}"},
		{"a last node of one rank takes its child itself", 5, 2, 0, "0-{1,4-2-3}"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			parents, children := treeShape(t, tt.ranks, tt.perNode, tt.half)
			assert.Equal(t, tt.want, drawTree(children, slices.Index(parents, -1)))
		})
	}
}

// parentNode is the rule of ncclGetDtree. First says that the node is its parent's first child.
func parentNode(node, nodes, half int) (parent int, first bool) {
	toVertex, toNode := func(n int) int { return n }, func(v int) int { return v }
	if half == 1 && nodes%2 == 0 {
		toVertex = func(n int) int { return nodes - 1 - n }
		toNode = toVertex
	} else if half == 1 {
		toVertex, toNode = func(n int) int { return (n + nodes - 1) % nodes }, func(v int) int { return (v + 1) % nodes }
	}
	v := toVertex(node)
	if v == 0 {
		return -1, false
	}
	low := v & -v
	up := v&^low | 2*low
	if up >= nodes {
		up = v &^ low
	}
	return toNode(up), v < up
}

func wantParent(rank, ranks, perNode, half int) int {
	if rank%perNode != 0 {
		return rank - 1
	}
	switch node, first := parentNode(rank/perNode, (ranks+perNode-1)/perNode, half); {
	case node < 0:
		return -1
	case first && perNode > 1 && node*perNode+1 < ranks:
		return node*perNode + 1
	default:
		return node * perNode
	}
}

func TestTreeFollowsNCCLsRules(t *testing.T) {
	counts := []int{255, 256, 257, 1000}
	for n := range 100 {
		counts = append(counts, n+1)
	}
	for _, ranks := range counts {
		for _, perNode := range []int{1, 2, 3, 8} {
			for half := range 2 {
				want := make([]int, ranks)
				for rank := range want {
					want[rank] = wantParent(rank, ranks, perNode, half)
				}
				got, _ := treeShape(t, ranks, perNode, half)
				require.Equal(t, want, got, "Tree(%d, %d, %d)", ranks, perNode, half)
			}
		}
	}
}
