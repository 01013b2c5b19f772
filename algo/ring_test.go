package algo_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/internal/schedule"
)

func TestRingListing(t *testing.T) {
	s, err := algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 4})
	require.NoError(t, err)
	assertListing(t, "ring4.txt", s)
}

func TestRingSendsWhatItDocuments(t *testing.T) {
	for _, n := range []int{1, 2, 3, 7, 16} {
		for c, want := range map[algo.Collective]int{
			algo.AllReduce: n * 2 * (n - 1), algo.ReduceScatter: n * (n - 1), algo.AllGather: n * (n - 1),
			algo.Reduce: n - 1, algo.Broadcast: n - 1,
		} {
			s, err := algo.Ring(algo.Params{Collective: c, Ranks: n, Root: n / 2})
			require.NoError(t, err)
			messages := 0
			for rank := range n {
				for step := range (*schedule.Schedule)(s).Steps(rank, 0) {
					if step.Action.Has(schedule.Send) {
						assert.Equal(t, (rank+1)%n, step.Receiver)
						messages++
					}
				}
			}
			assert.Equal(t, want, messages, "%v on %d ranks", c, n)
		}
	}
}

func TestLargestRingStaysCompact(t *testing.T) {
	s, err := algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 16384})
	require.NoError(t, err)
	lane := (*schedule.Schedule)(s).Lanes(9999)[0]
	assert.Len(t, lane.Runs, 5)
	assert.Equal(t, 2*16384-1, lane.Steps())
}

func TestRingArguments(t *testing.T) {
	_, err := algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 0})
	assert.EqualError(t, err, "algo: ring: 0 ranks, want 1 to 16384")
	_, err = algo.Ring(algo.Params{Collective: algo.Broadcast, Ranks: 4, Root: 4})
	assert.EqualError(t, err, "algo: ring: root 4 is not one of the 4 ranks")
	_, err = algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 4, Root: -1})
	assert.NoError(t, err, "a collective without a root ignores it")
}

func TestRingsInAnyOrders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := []int{0, 1, 2, 3, 4, 5, 6}[:rapid.IntRange(1, 7).Draw(t, "ranks")]
		orders := rapid.SliceOfN(rapid.OneOf(rapid.Permutation(ranks), rapid.Just[[]int](nil)), 0, 3).Draw(t, "orders")
		s, err := algo.Rings(orders...)(algo.Params{
			Collective: rapid.SampledFrom([]algo.Collective{algo.AllReduce, algo.Reduce, algo.ReduceScatter, algo.Broadcast, algo.AllGather}).Draw(t, "collective"),
			Ranks:      len(ranks), Root: rapid.SampledFrom(ranks).Draw(t, "root"),
		})
		require.NoError(t, err)
		requireRight(t, s, false)
	})
}

func TestRingsRefusesBadOrders(t *testing.T) {
	p := algo.Params{Collective: algo.AllReduce, Ranks: 3}
	_, err := algo.Rings(nil, []int{0, 1, 1})(p)
	assert.EqualError(t, err, "algo: rings: order 1 has rank 1, want each of 0 to 2 once")
	_, err = algo.Rings([]int{0, 1, 3})(p)
	assert.ErrorContains(t, err, "order 0 has rank 3")
	_, err = algo.Rings([]int{1, 0})(p)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
