package algo_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/internal/schedule"
)

func assertListing(t *testing.T, file string, s *algo.Schedule) {
	t.Helper()
	want, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	assert.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), s.String())
}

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
