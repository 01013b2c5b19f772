package algo_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
)

// allowed says which ranks an algorithm must serve.
func allowed(name string, p algo.Params) bool {
	oneNode := p.RanksPerNode == 0 || p.RanksPerNode >= p.Ranks
	switch {
	case name == "recursive-halving", name == "pairwise-xor", name == "recursive-doubling" && p.Collective == algo.AllGather:
		return p.Ranks&(p.Ranks-1) == 0
	case name == "in-switch" && p.Collective != algo.AllReduce:
		return oneNode
	case name == "hierarchical", name == "two-step", name == "in-switch":
		return oneNode || p.Ranks%p.RanksPerNode == 0
	}
	return true
}

func TestEveryAlgorithmIsRight(t *testing.T) {
	for _, e := range algo.Catalog() {
		t.Run(e.Name, func(t *testing.T) {
			seen := make(map[string]bool)
			for _, c := range e.Collectives {
				for _, n := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 21, 32} {
					for _, p := range []algo.Params{
						{},
						{Root: n - 1, RanksPerNode: 1, Pieces: 3, Radix: 3},
						{Root: n / 2, RanksPerNode: 4, Pieces: 2, Radix: 4},
						{Root: n / 3, RanksPerNode: 3, Pieces: 5, Radix: 100},
					} {
						p.Collective, p.Ranks = c, n
						s, err := e.Build(p)
						if !allowed(e.Name, p) {
							require.ErrorIs(t, err, errors.ErrUnsupported, "%+v", p)
							continue
						}
						require.NoError(t, err, "%+v", p)
						require.Equal(t, e.Name, s.Spec().Name)
						if text := s.String(); !seen[text] {
							seen[text] = true
							requireRight(t, s, e.Name == "swing-latency" && n >= 8)
						}
					}
				}
			}
		})
	}
}

func TestCatalogListsWhatEachServes(t *testing.T) {
	for _, e := range algo.Catalog() {
		for c := algo.AllReduce; c <= algo.Barrier; c++ {
			_, err := e.Build(algo.Params{Collective: c, Ranks: 4})
			if slices.Contains(e.Collectives, c) {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, errors.ErrUnsupported, "%s %v", e.Name, c)
			}
		}
	}
}

func TestBadParamsAreErrorsRatherThanUnsupported(t *testing.T) {
	for _, e := range algo.Catalog() {
		for _, c := range e.Collectives {
			cases := map[string]algo.Params{
				"0 ranks, want 1 to 16384":           {},
				"-4 ranks, want 1 to 16384":          {Ranks: -4, RanksPerNode: 2},
				"16385 ranks, want 1 to 16384":       {Ranks: 16385},
				"-1 ranks per node, want at least 0": {Ranks: 4, RanksPerNode: -1},
				"-1 pieces, want 0 to 65536":         {Ranks: 4, Pieces: -1},
				"65537 pieces, want 0 to 65536":      {Ranks: 4, Pieces: 65537},
				"radix 1, want 0 or at least 2":      {Ranks: 4, Radix: 1},
			}
			if c.Rooted() {
				cases["root 4 is not one of the 4 ranks"] = algo.Params{Ranks: 4, Root: 4}
			}
			for want, p := range cases {
				p.Collective = c
				_, err := e.Build(p)
				assert.EqualError(t, err, fmt.Sprintf("algo: %s: %s", e.Name, want))
				assert.NotErrorIs(t, err, errors.ErrUnsupported)
			}
		}
	}
}

func TestOversizedSchedulesAreRefused(t *testing.T) {
	for name, p := range map[string]algo.Params{
		"pairwise-xor": {Collective: algo.AllToAll, Ranks: 4096},
		"pat":          {Collective: algo.AllGather, Ranks: 16384, Pieces: 1000},
		"hierarchical": {Collective: algo.AllReduce, Ranks: 16384, RanksPerNode: 8, Pieces: 1000},
		"two-shot":     {Collective: algo.AllReduce, Ranks: 1024, Pieces: 65536},
	} {
		e, err := algo.Lookup(name)
		require.NoError(t, err)
		_, err = e.Build(p)
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
		assert.ErrorContains(t, err, " over ", name)
	}
}

func TestRunsGrowOnlyWithTheLogarithmOfTheRanks(t *testing.T) {
	const n, logN = 512, 9
	for _, e := range algo.Catalog() {
		for _, c := range e.Collectives {
			s, err := e.Build(algo.Params{Collective: c, Ranks: n})
			require.NoError(t, err)
			runs := 0
			for _, l := range form(s).Lanes(0) {
				runs += len(l.Runs)
			}
			assert.Equal(t, e.Name != "pairwise-xor", runs <= 5*logN, "%s %v has %d runs", e.Name, c, runs)
		}
	}
}

func TestLookup(t *testing.T) {
	e, err := algo.Lookup("PAT")
	require.NoError(t, err)
	assert.Equal(t, "pat", e.Name)
	_, err = algo.Lookup("rink")
	assert.ErrorContains(t, err, `algo: unknown algorithm "rink", want one of ring, `)
}

func BenchmarkBuild16384(b *testing.B) {
	for _, e := range algo.Catalog() {
		for _, c := range e.Collectives {
			p := algo.Params{Collective: c, Ranks: 16384, RanksPerNode: 8}
			if !allowed(e.Name, p) || e.Name == "pairwise-xor" {
				continue
			}
			b.Run(fmt.Sprint(e.Name, "/", c), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_, err := e.Build(p)
					require.NoError(b, err)
				}
			})
		}
	}
}
