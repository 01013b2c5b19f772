// Package tuning is the model by which NCCL 2.30.7 predicts a collective's time
// (graph/tuning.cc), for its ring and tree algorithms on NVLink nodes. It ranks
// choices well, and is a rough predictor at small and middle sizes.
package tuning

import (
	"math"
	"math/bits"
	"time"

	"github.com/goccl/goccl/internal/schedule"
)

// System is a kind of node. Bandwidths are in GB/s, and arrays are for 1, 2 and more nodes.
type System struct {
	channels   float64 // one for each NVLink
	linkRate   float64
	nicRate    float64 // for each GPU
	capLL      [3]float64
	capRing128 float64
	capTree    [3]float64
	capTree128 [3]float64
}

// Systems holds the known nodes by name. Each has an Intel CPU and a NIC for each
// GPU, of 200 Gb/s for a100 and 400 Gb/s for h100.
var Systems = map[string]System{
	"a100": {12, 20, 25, [3]float64{87.7, 39, 20.4}, 20, [3]float64{24, 23.6, 17.8}, [3]float64{20, 20, 20}},
	"h100": {18, 20.6, 50, [3]float64{141, 39, 20.4}, 36.7, [3]float64{38.7, 41.4, 36}, [3]float64{36.7, 36.7, 29}},
}

// Call is a collective to predict.
type Call struct {
	Collective   schedule.Collective
	Ranks        int
	RanksPerNode int // 0 for one node
	Bytes        int // of the larger buffer
	Ring, Tree   bool
}

type protocol int

const (
	ll protocol = iota
	ll128
	simple
	protocols
)

// latencies are in microseconds, by protocol.
type latencies struct{ base, intra, inter [protocols]float64 }

var (
	ringLatency = latencies{[...]float64{6.6, 14, 8.4}, [...]float64{0.6, 1.9, 3.4}, [...]float64{2.7, 4, 14}}
	treeLatency = latencies{[...]float64{6.8, 14, 8.4}, [...]float64{0.6, 1.25, 4}, [...]float64{5, 8.5, 14}}

	// treeTenths scales the tree's bandwidth, from 64 B doubling up to 256 MiB.
	treeTenths = [protocols][23]float64{
		{10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10},
		{10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10},
		{9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9},
	}
)

// Time returns the least time of the allowed algorithms under any protocol. A single
// rank takes none.
func (s System) Time(c Call) time.Duration {
	if c.Ranks == 1 {
		return 0
	}
	m := model{System: s, Call: c, nodes: 1, raw: s.channels * s.linkRate}
	if c.RanksPerNode > 0 && c.RanksPerNode < c.Ranks {
		m.nodes = (c.Ranks + c.RanksPerNode - 1) / c.RanksPerNode
		m.raw = min(m.raw, float64(c.RanksPerNode)*s.nicRate)
	}
	best := math.Inf(1)
	for p := range protocols {
		if c.Ring {
			best = min(best, m.micros(m.ring(p)))
		}
		if c.Tree {
			best = min(best, m.micros(m.tree(p)))
		}
	}
	return time.Duration(best * float64(time.Microsecond))
}

// model is a call on a system.
type model struct {
	System
	Call
	nodes int
	raw   float64 // the bandwidth of all channels
}

func (m *model) micros(latency, bandwidth float64) float64 {
	return latency + float64(m.Bytes)/(1000*bandwidth)
}

func (m *model) tier() int { return min(m.nodes, 3) - 1 }

func (m *model) ring(p protocol) (latency, bandwidth float64) {
	bus := [...]float64{min(m.raw/2, m.capLL[m.tier()]), min(0.92*m.raw, m.channels*m.capRing128), m.raw}[p]
	base, intra, inter := ringLatency.base[p], ringLatency.intra[p], ringLatency.inter[p]
	if m.Collective.Rooted() {
		if m.nodes > 1 {
			return base + inter, bus
		}
		return base + intra, bus
	}
	steps, crossings := float64(m.Ranks-1), float64(m.nodes-1)
	if m.Collective == schedule.AllReduce {
		steps, crossings = 2*steps, 2*crossings
	}
	if m.nodes == m.Ranks {
		inter = treeLatency.inter[p]
	}
	if m.nodes > 1 {
		intra = max(intra, [...]float64{1, 1, 3}[p]) // each step pays the network's overhead
	}
	latency = base + (steps-crossings)*intra + crossings*inter
	if p == simple && m.nodes > 1 && m.Collective == schedule.AllReduce && float64(m.Bytes) >= 64*m.channels*float64(m.Ranks) {
		latency *= 1.4 // the ring's plateau
	}
	return latency, bus * float64(m.Ranks) / steps
}

func (m *model) tree(p protocol) (latency, bandwidth float64) {
	bus := min(0.92*m.raw, m.channels*m.capTree[m.tier()])
	switch {
	case p == ll:
		bus = min(bus/3.8, m.capLL[m.tier()])
	case p == ll128 && m.nodes == 1:
		bus = min(bus*7/9, m.channels*m.capTree128[m.tier()])
	case p == ll128:
		bus = min(bus*120/128, m.channels*m.capTree128[m.tier()])
	}
	if size := log2(m.Bytes >> 6); size >= 0 && size < len(treeTenths[p]) {
		bus *= treeTenths[p][size] / 10
	}
	chain, depth := float64(m.Ranks/m.nodes-1), float64(log2(m.nodes))
	return treeLatency.base[p] + 2*(chain*treeLatency.intra[p]+depth*treeLatency.inter[p]), bus / 2
}

func log2(n int) int { return bits.Len(uint(n)) - 1 }
