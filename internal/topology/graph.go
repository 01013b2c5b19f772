package topology

import (
	"fmt"
	"math"
	"slices"
	"sync"
)

// The limits of a graph.
const (
	maxVertices = 4096
	maxCables   = 32768
)

// graph is GPUs and switches joined at will. The first vertices are the ranks, which
// forward messages as switches do.
//
// A message takes the fewest hops, and of such paths the widest. Where several remain,
// its destination picks one, as in a fat tree's static routing.
type graph struct {
	size, perNode int
	names         []string
	arcs          []arc     // a cable's two directions are neighbours
	leaving       [][]int32 // by vertex
	toward        []func() []reach
}

type arc struct {
	from, to int32
	Wire
}

// reach is a vertex's best way to some rank.
type reach struct {
	hops  int32 // -1 if there is none
	width float32
}

func newGraph(ranks, perNode int) *graph {
	g := &graph{size: ranks, perNode: min(perNode, ranks)}
	for rank := range ranks {
		g.addVertex(fmt.Sprintf("gpu %d", rank))
		g.toward = append(g.toward, sync.OnceValue(func() []reach { return g.search(int32(rank)) }))
	}
	return g
}

func (g *graph) addVertex(name string) int32 {
	g.names, g.leaving = append(g.names, name), append(g.leaving, nil)
	return int32(len(g.names) - 1)
}

func (g *graph) addCable(a, b int32, w Wire) {
	for _, direction := range []arc{{a, b, w}, {b, a, w}} {
		g.leaving[direction.from] = append(g.leaving[direction.from], int32(len(g.arcs)))
		g.arcs = append(g.arcs, direction)
	}
}

func (g *graph) search(rank int32) []reach {
	reaches := slices.Repeat([]reach{{hops: -1}}, len(g.names))
	reaches[rank] = reach{0, math.MaxFloat32}
	for queue := []int32{rank}; len(queue) > 0; queue = queue[1:] {
		near := reaches[queue[0]]
		for _, number := range g.leaving[queue[0]] {
			a := &g.arcs[number]
			far := &reaches[a.to]
			if far.hops < 0 {
				far.hops, queue = near.hops+1, append(queue, a.to)
			}
			if far.hops == near.hops+1 {
				far.width = max(far.width, min(near.width, float32(a.Bandwidth)))
			}
		}
	}
	return reaches
}

// unreachable returns a vertex that has no path to rank 0, or -1.
func (g *graph) unreachable() int {
	return slices.IndexFunc(g.toward[0](), func(r reach) bool { return r.hops < 0 })
}

func (g *graph) Ranks() int        { return g.size }
func (g *graph) RanksPerNode() int { return g.perNode }
func (g *graph) Period() int       { return g.size }

func (g *graph) Route(links []Link, from, to int, _ Striping) Path {
	p, reaches, pick := Path{Links: links[:0]}, g.toward[to](), to
	width := reaches[from].width
	var best []int32
	for at := int32(from); int(at) != to; {
		best = best[:0]
		candidates, reverse := g.leaving[at], int32(0)
		if reaches[at].hops == 1 { // a rank has fewer links to search than a switch
			candidates, reverse = g.leaving[to], 1
		}
		for _, number := range candidates {
			number ^= reverse
			a := &g.arcs[number]
			if next := reaches[a.to]; a.from == at && next.hops == reaches[at].hops-1 && min(next.width, float32(a.Bandwidth)) >= width {
				best = append(best, number)
			}
		}
		number := best[pick%len(best)]
		pick /= len(best)
		if len(p.Links) == 0 {
			p.Overhead = g.arcs[number].Overhead
		}
		p.Links, p.Latency, at = append(p.Links, Link{Port: number}), p.Latency+g.arcs[number].Latency, g.arcs[number].to
	}
	return p
}

func (g *graph) Describe(l Link, _ Striping) (string, float64) {
	a := &g.arcs[l.Port]
	return g.names[a.from] + " to " + g.names[a.to], a.Bandwidth
}

func (g *graph) Cuts(Striping) []Cut {
	cut := Cut{Groups: g.size, Largest: 1, Latency: maxLatency}
	for _, leaving := range g.leaving[:g.size] {
		ports := 0.0
		for _, number := range leaving {
			ports, cut.Latency = ports+g.arcs[number].Bandwidth, min(cut.Latency, g.arcs[number].Latency)
		}
		cut.Mean, cut.Most = cut.Mean+ports/float64(g.size), max(cut.Most, ports)
	}
	return []Cut{cut}
}

func (g *graph) String() string {
	return fmt.Sprintf("a graph of %d GPUs and %d links", g.size, len(g.arcs)/2)
}
