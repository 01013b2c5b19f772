package algo_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/internal/schedule"
)

// stepsOf returns the length of the longest chain of messages. With one port, a lane
// sends one message in each step; otherwise, any number.
func stepsOf(t *testing.T, s *algo.Schedule, onePort bool) int {
	t.Helper()
	type times struct{ done, arrives int }
	clocks, steps := make(map[[2]int]times), 0
	require.True(t, execute(s, math.MaxInt, rand.IntN, func(rank, lane int, step schedule.Step, message times, after []times) times {
		now := clocks[[2]int{rank, lane}]
		now.done = max(now.done, message.arrives)
		for _, other := range after {
			now.done = max(now.done, other.done)
		}
		if step.Action.Has(schedule.Send) {
			if !onePort {
				now.arrives = 0
			}
			now.arrives = max(now.arrives, now.done) + 1
		}
		clocks[[2]int{rank, lane}], steps = now, max(steps, now.arrives)
		return now
	}))
	return steps
}

// bytesOf returns the most that a rank sends or receives, in whole buffers.
func bytesOf(s *algo.Schedule) float64 {
	most := 0
	for rank := range s.Spec().Ranks {
		sent, received := 0, 0
		for _, l := range form(s).Lanes(rank) {
			for _, r := range l.Runs {
				chunks := int(r.Count * r.Times)
				if r.ViaSwitch {
					chunks = int(r.Count)
				}
				if r.Action.Has(schedule.Send) {
					sent += chunks
				}
				if r.Action.Has(schedule.Receive) {
					received += chunks
				}
			}
		}
		most = max(most, sent, received)
	}
	return float64(most) / float64(max(1, s.Spec().Chunks))
}

// The expected values are the textbook's (Thakur, Rabenseifner and Gropp, 2005, for most).
func TestStepsAndBytes(t *testing.T) {
	const ar, rs, ag, a2a = algo.AllReduce, algo.ReduceScatter, algo.AllGather, algo.AllToAll
	const g, k = 4, 3
	for _, n := range []int{4, 7, 8, 12, 16, 32} {
		floorL, L := int(math.Log2(float64(n))), int(math.Ceil(math.Log2(float64(n))))
		f, fold, half := float64(n-1)/float64(n), 0, 1-math.Pow(2, -float64(floorL))
		if L > floorL {
			fold = 1
		}
		setBits := 0
		for i := range n {
			for ; i > 0; i /= 2 {
				setBits += i % 2
			}
		}
		across := n/g - 1
		for _, tt := range []struct {
			name     string
			params   algo.Params
			allPorts bool
			steps    int
			bytes    float64
		}{
			{"ring", algo.Params{Collective: ar}, false, 2 * (n - 1), 2 * f},
			{"ring", algo.Params{Collective: rs}, false, n - 1, f},
			{"ring", algo.Params{Collective: ag}, false, n - 1, f},
			{"bidirectional-ring", algo.Params{Collective: ar}, false, 2 * (n - 1), 2 * f},
			{"chain", algo.Params{Collective: algo.Broadcast, Pieces: k}, false, n - 2 + k, 1},
			{"chain", algo.Params{Collective: algo.Reduce, Pieces: k}, false, n - 2 + k, 1},
			{"binomial", algo.Params{Collective: algo.Broadcast}, false, L, float64(L)},
			{"binomial", algo.Params{Collective: algo.Scatter}, false, L, f},
			{"binomial", algo.Params{Collective: algo.Reduce}, false, floorL, float64(L)}, // a rank's receives overlap
			{"binomial", algo.Params{Collective: algo.Gather}, false, floorL, f},
			{"binomial", algo.Params{Collective: algo.Broadcast, Radix: n}, true, 1, float64(n - 1)},
			{"scatter-allgather", algo.Params{Collective: algo.Broadcast}, false, L + n - 1, 2 * f},
			{"recursive-doubling", algo.Params{Collective: ar}, false, floorL + 2*fold, float64(L)},
			{"recursive-doubling", algo.Params{Collective: ag}, false, L, f},
			{"recursive-halving", algo.Params{Collective: rs}, false, L, f},
			{"halving-doubling", algo.Params{Collective: ar}, false, 2*floorL + 2*fold, 2*half + float64(fold)},
			{"swing", algo.Params{Collective: ar}, false, 2*floorL + 2*fold, 2*half + float64(fold)},
			{"swing-latency", algo.Params{Collective: ar}, false, floorL + 2*fold, float64(L)},
			{"bruck", algo.Params{Collective: ag}, false, L, f},
			{"bruck", algo.Params{Collective: a2a}, false, L, float64(setBits) / float64(n)}, // L/2 for a power of two
			{"pat", algo.Params{Collective: ag}, false, L, f},
			{"pat", algo.Params{Collective: rs}, false, L, f},
			{"pat", algo.Params{Collective: ag, Pieces: n}, false, n - 1, f},
			{"pat", algo.Params{Collective: rs, Pieces: n}, false, n - 1, f},
			{"pairwise", algo.Params{Collective: a2a}, true, n - 1, f},
			{"pairwise-xor", algo.Params{Collective: a2a}, true, n - 1, f},
			{"two-step", algo.Params{Collective: a2a, RanksPerNode: g}, true, 1 + min(1, across), float64(g-1)/g + float64(across*g)/float64(n)},
			{"one-shot", algo.Params{Collective: ar}, true, 1, float64(n - 1)},
			{"two-shot", algo.Params{Collective: ar}, true, 2, 2 * f},
			{"in-switch", algo.Params{Collective: ar}, true, 2, 1},
			{"in-switch", algo.Params{Collective: ar, RanksPerNode: g}, true, 2 + 2*across, 1 + 2*float64(across)/float64(n)},
			{"hierarchical", algo.Params{Collective: ar, RanksPerNode: g}, false, 2*(g-1) + 2*across, 2 * f},
			{"torus", algo.Params{Collective: ar}, false, 2*map[int]int{4: 2 + 2, 7: 7 + 1, 8: 4 + 2, 12: 4 + 3, 16: 4 + 4, 32: 8 + 4}[n] - 4, 2 * f},
			{"dissemination", algo.Params{Collective: algo.Barrier}, false, L, 0},
		} {
			p := tt.params
			if p.Ranks, p.Root = n, n/2; !allowed(tt.name, p) {
				continue
			}
			e, err := algo.Lookup(tt.name)
			require.NoError(t, err)
			s, err := e.Build(p)
			require.NoError(t, err)
			what := fmt.Sprintf("%s %+v", tt.name, p)
			assert.Equal(t, tt.steps, stepsOf(t, s, !tt.allPorts), what)
			assert.InDelta(t, tt.bytes, bytesOf(s), 1e-9, what)
		}
	}
}

func TestTreePipelinesAndBalances(t *testing.T) {
	for _, L := range []int{3, 4, 6} {
		for _, k := range []int{1, 5} {
			s, err := algo.Tree(algo.Params{Collective: algo.AllReduce, Ranks: 1 << L, RanksPerNode: 1, Pieces: k})
			require.NoError(t, err)
			assert.Equal(t, 2*L+k-1, stepsOf(t, s, true), "each link has a lane, so a further piece takes one step")
			assert.InDelta(t, 2, bytesOf(s), 1e-9)
		}
	}
}

func peersOf(s *algo.Schedule, rank int) (peers []int) {
	for lane := range form(s).Lanes(rank) {
		for step := range form(s).Steps(rank, lane) {
			if step.Action.Has(schedule.Send) {
				peers = append(peers, step.Receiver)
			}
		}
	}
	return peers
}

func TestPeers(t *testing.T) {
	for _, tt := range []struct {
		algorithm algo.Algorithm
		params    algo.Params
		rank      int
		want      []int
	}{
		{algo.SwingLatency, algo.Params{Collective: algo.AllReduce, Ranks: 32}, 10, []int{10 + 1, 10 - 1, 10 + 3, 10 - 5, 10 + 11}},
		{algo.Swing, algo.Params{Collective: algo.AllReduce, Ranks: 16}, 7, []int{6, 8, 4, 12, 4, 8, 6}},
		{algo.PAT, algo.Params{Collective: algo.AllGather, Ranks: 7}, 0, []int{4, 2, 1}},
		{algo.Bruck, algo.Params{Collective: algo.AllGather, Ranks: 7}, 0, []int{6, 5, 3}},
		{algo.Pairwise, algo.Params{Collective: algo.AllToAll, Ranks: 4}, 1, []int{2, 3, 0}},
		{algo.PairwiseXOR, algo.Params{Collective: algo.AllToAll, Ranks: 4}, 1, []int{0, 3, 2}},
		{algo.TwoStep, algo.Params{Collective: algo.AllToAll, Ranks: 9, RanksPerNode: 3}, 4, []int{5, 3, 7, 1}},
		{algo.Binomial, algo.Params{Collective: algo.Broadcast, Ranks: 9, Radix: 3}, 0, []int{6, 3, 2, 1}},
		{algo.BidirectionalRing, algo.Params{Collective: algo.AllReduce, Ranks: 5}, 0, []int{1, 4}},
		{algo.Rings([]int{2, 0, 3, 1}, nil), algo.Params{Collective: algo.AllGather, Ranks: 4}, 0, []int{3, 1}},
		{algo.Torus, algo.Params{Collective: algo.AllReduce, Ranks: 12}, 5, []int{6, 4, 9, 1, 6, 4}},
	} {
		s, err := tt.algorithm(tt.params)
		require.NoError(t, err)
		assert.Equal(t, tt.want, slices.Compact(peersOf(s, tt.rank)), s.Spec().Name)
	}
}
