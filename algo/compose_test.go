package algo_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/goccl/goccl/algo"
)

// throughRankZero is a user's algorithm, with some chunks in each block, that is right in its
// own placement only: out of place it clobbers its output first, and in place its input.
func throughRankZero(placement algo.Placement, perBlock int) algo.Algorithm {
	return func(q algo.Params) (*algo.Schedule, error) {
		spec := algo.Spec{Name: "mine", Collective: q.Collective, Ranks: q.Ranks, Chunks: perBlock, Placement: placement}
		if q.Collective != algo.AllReduce {
			spec.Chunks *= q.Ranks
		}
		spec.Scratch = spec.Chunks
		return algo.Compile(spec, func(p *algo.Program) {
			for r := 0; r < q.Ranks && placement == algo.OutOfPlace; r++ {
				p.Copy(algo.In(0).On(r+1), algo.Out(r*perBlock+1).On(r))
			}
			for c := range spec.Chunks {
				owner, total := c/perBlock, algo.Scratch(c).On(0)
				p.Copy(algo.In(c).On(owner), total)
				for r := 1; r < q.Ranks && q.Collective != algo.AllGather; r++ {
					if p.Reduce(algo.In(c).On(owner+r), total); placement == algo.InPlace {
						p.Copy(total, algo.In(c).On(owner+r))
					}
				}
			}
			deliver(p, spec)
		})
	}
}

// deliver copies rank 0's scratch to the ranks that need it.
func deliver(p *algo.Program, spec algo.Spec) {
	for c := range spec.Chunks {
		for r := range spec.Ranks {
			if spec.Collective != algo.ReduceScatter || r == c*spec.Ranks/spec.Chunks {
				p.Copy(algo.Scratch(c).On(0), algo.Out(c).On(r))
			}
		}
	}
}

func drawPhase(t *rapid.T, c algo.Collective, depth int) algo.Algorithm {
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		return throughRankZero(algo.Placement(rapid.IntRange(0, 1).Draw(t, "placement")), rapid.IntRange(1, 3).Draw(t, "chunks"))
	case 1:
		if c == algo.AllReduce && depth > 0 {
			return drawComposition(t, rapid.IntRange(0, 2).Draw(t, "group"), depth-1)
		}
	}
	var names []string
	for _, e := range algo.Catalog() {
		if slices.Contains(e.Collectives, c) && e.Name != "swing-latency" {
			names = append(names, e.Name)
		}
	}
	e, err := algo.Lookup(rapid.SampledFrom(names).Draw(t, "name"))
	require.NoError(t, err)
	return e.Build
}

func drawComposition(t *rapid.T, group, depth int) algo.Algorithm {
	return algo.Compose("mine", group, drawPhase(t, algo.ReduceScatter, 0), drawPhase(t, algo.AllReduce, depth), drawPhase(t, algo.AllGather, 0))
}

func TestAnyThreePhasesCompose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 4 {
			group := rapid.SampledFrom([]int{1, 2, 3, 4, 5}).Draw(t, "group")
			s, err := drawComposition(t, 0, 2)(algo.Params{
				Collective: algo.AllReduce, Ranks: group * rapid.IntRange(1, 6).Draw(t, "groups"),
				RanksPerNode: group, Pieces: rapid.IntRange(0, 3).Draw(t, "pieces"),
			})
			if !errors.Is(err, errors.ErrUnsupported) {
				require.NoError(t, err)
				requireRight(t, s, false)
			}
		}
	})
}

func TestEveryPlacementComposes(t *testing.T) {
	phases := []algo.Algorithm{throughRankZero(algo.OutOfPlace, 2), throughRankZero(algo.InPlace, 3), algo.Ring}
	for i := range 27 {
		for _, ranks := range []int{3, 6} {
			s, err := algo.Compose("mine", 3, phases[i%3], phases[i/3%3], phases[i/9])(algo.Params{Collective: algo.AllReduce, Ranks: ranks, Pieces: 2})
			require.NoError(t, err)
			requireRight(t, s, false)
		}
	}
}

func TestPhasesKeepTheirStepsAndLabels(t *testing.T) {
	inner := algo.Compose("inner", 2, algo.RecursiveHalving, algo.Ring, algo.Bruck)
	s, err := algo.Compose("mine", 0, algo.PAT, inner, algo.PAT)(algo.Params{Collective: algo.AllReduce, Ranks: 5 * 2 * 3, RanksPerNode: 5})
	require.NoError(t, err)
	requireRight(t, s, false)
	assert.Equal(t, 3+1+4+1+3, stepsOf(t, s, false))
	assert.InDelta(t, 2*29.0/30, bytesOf(s), 1e-9)
	assert.Equal(t, []string{"reduce-scatter", "all-reduce/reduce-scatter", "all-reduce/all-reduce", "all-reduce/all-gather", "all-gather"}, form(s).Shape().Phases)
}

func TestPhasesSeeTheirOwnNodes(t *testing.T) {
	var got []algo.Params
	spy := func(p algo.Params) (*algo.Schedule, error) {
		got = append(got, p)
		return algo.Ring(p)
	}
	_, err := algo.Compose("mine", 2, spy, spy, spy)(algo.Params{Collective: algo.AllReduce, Ranks: 24, RanksPerNode: 8, Pieces: 2, Radix: 3})
	require.NoError(t, err)
	assert.Equal(t, []algo.Params{
		{Collective: algo.ReduceScatter, Ranks: 2, RanksPerNode: 2, Radix: 3},
		{Collective: algo.AllReduce, Ranks: 12, RanksPerNode: 4, Radix: 3},
		{Collective: algo.AllGather, Ranks: 2, RanksPerNode: 2, Radix: 3},
	}, got)
}

func TestComposeNamesThePhaseAtFault(t *testing.T) {
	nothing := func(algo.Params) (*algo.Schedule, error) { return nil, nil }
	other := func(algo.Params) (*algo.Schedule, error) {
		return algo.Ring(algo.Params{Collective: algo.Reduce, Ranks: 2})
	}
	for want, a := range map[string]algo.Algorithm{
		"a phase is nil":     algo.Compose("mine", 3, algo.Ring, nil, algo.Ring),
		"groups of -1 ranks": algo.Compose("mine", -1, algo.Ring, algo.Ring, algo.Ring),
		"unsupported operation: 6 ranks do not divide into groups of 4": algo.Compose("mine", 4, algo.Ring, algo.Ring, algo.Ring),
		"phase reduce-scatter: algo: tree: unsupported operation":       algo.Compose("mine", 3, algo.Tree, algo.Ring, algo.Ring),
		"phase all-reduce: its algorithm returned no schedule":          algo.Compose("mine", 3, algo.Ring, nothing, algo.Ring),
		"phase all-gather: ring is Reduce on 2 ranks, want AllGather":   algo.Compose("mine", 3, algo.Ring, algo.Ring, other),
	} {
		_, err := a(algo.Params{Collective: algo.AllReduce, Ranks: 6})
		assert.ErrorContains(t, err, "algo: mine: "+want)
	}
}
