package algo_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
)

func TestBuildRefusesBadSpec(t *testing.T) {
	for want, spec := range map[string]algo.Spec{
		"Collective(0) is no collective":                        {Ranks: 2, Chunks: 1},
		"Collective(10) is no collective":                       {Collective: 10, Ranks: 2, Chunks: 1},
		"0 ranks, want 1 to 16384":                              {Collective: algo.AllReduce, Chunks: 1},
		"16385 ranks, want 1 to 16384":                          {Collective: algo.AllReduce, Ranks: 16385, Chunks: 1},
		"root -1 is not one of the 2 ranks":                     {Collective: algo.Reduce, Ranks: 2, Root: -1, Chunks: 1},
		"root 2 is not one of the 2 ranks":                      {Collective: algo.Reduce, Ranks: 2, Root: 2, Chunks: 1},
		"0 chunks, want 1 to 16777216":                          {Collective: algo.AllReduce, Ranks: 2},
		"16777217 chunks, want 1 to 16777216":                   {Collective: algo.AllReduce, Ranks: 2, Chunks: 1<<24 + 1},
		"3 chunks do not divide among the 2 ranks of AllGather": {Collective: algo.AllGather, Ranks: 2, Chunks: 3},
		"-1 scratch chunks, want 0 to 16777216":                 {Collective: algo.AllReduce, Ranks: 2, Chunks: 1, Scratch: -1},
		"16777217 scratch chunks, want 0 to 16777216":           {Collective: algo.AllReduce, Ranks: 2, Chunks: 1, Scratch: 1<<24 + 1},
	} {
		spec.Name = "mine"
		_, err := algo.Build(spec, func(*algo.Rank) { t.Errorf("the program ran despite %q", want) })
		assert.EqualError(t, err, "algo: mine: "+want)
	}
	_, err := algo.Build(algo.Spec{Name: "mine", Collective: algo.AllReduce, Ranks: 1, Chunks: 1}, nil)
	assert.EqualError(t, err, "algo: mine: the program is nil")
}

func TestBuildRefusesBadSteps(t *testing.T) {
	in, out := algo.In(0), algo.Out(0)
	// Rank 1 of 4 makes the mistake. Its lanes a and b have no step yet, and foreign is rank 0's.
	for _, tt := range []struct {
		name       string
		collective algo.Collective
		mistake    func(a, b, foreign *algo.Lane)
		want       string
	}{
		{"negative channel", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Channel(-1) }, "lane 0, step 0: channel -1 is negative"},
		{"negative repeats", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Times(-1).Send(in) }, "Times(-1), want 0 to 16777216"},
		{"too many repeats", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Times(1<<24 + 1).Send(in) }, "Times(16777217)"},
		{"Times and no step", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(in); a.Times(2) }, "step 1: Times or After has no step"},
		{"After and no step", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Send(in); b.After(a, 0, 0) }, "lane 1, step 0: Times or After has no step"},
		{"spans that differ", algo.AllReduce, func(_, b, _ *algo.Lane) { b.Times(3).Send(in); b.Copy(in.Span(2, 1), out) },
			"lane 1, step 3: its source has 2 chunks and its destination 1"},
		{"no scratch", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(algo.Scratch(0)) }, "Spec.Scratch is 0"},
		{"output off the root", algo.Reduce, func(a, _, _ *algo.Lane) { a.Recv(out) }, "the output, which in Reduce only the root has"},
		{"input off the root", algo.Broadcast, func(a, _, _ *algo.Lane) { a.Send(in) }, "the input, which in Broadcast only the root has"},
		{"another rank's lane", algo.AllReduce, func(_, _, foreign *algo.Lane) { foreign.Send(in) }, "the lane belongs to rank 0"},
		{"after itself", algo.AllReduce, func(a, _, _ *algo.Lane) { a.After(a, 0, 0).Send(in) }, "After needs another lane"},
		{"after nil", algo.AllReduce, func(a, _, _ *algo.Lane) { a.After(nil, 0, 0).Send(in) }, "After needs another lane"},
		{"after another rank", algo.AllReduce, func(a, _, foreign *algo.Lane) { a.After(foreign, 0, 0).Send(in) }, "After needs another lane"},
		{"after a missing step", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Send(in); b.After(a, 1, 0).Recv(out) },
			"lane 1 waits for steps 1 to 1 of lane 0, which has 1"},
		{"after a negative step", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Send(in); b.Times(2).After(a, 0, -1).Recv(out) }, "steps 0 to -1"},
		{"a stride that overflows", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Send(in); b.Times(5).After(a, 0, math.MaxInt/2+1).Recv(out) },
			"After has stride"},
		{"send to itself", algo.AllReduce, func(a, _, _ *algo.Lane) { a.To(5, 0).Send(in) }, "lane 0 would send to its own rank"},
		{"stride onto itself", algo.AllReduce, func(a, _, _ *algo.Lane) { a.From(2, 1).Times(4).Recv(out) }, "lane 0 would receive from its own rank"},
		{"two senders", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Send(in); b.Send(in) }, "lanes 0 and 1 both send to rank 2 on channel 0"},
		{"two receivers", algo.AllReduce, func(a, b, _ *algo.Lane) { a.Recv(out); b.From(2, 1).Times(3).Recv(out) },
			"lanes 0 and 1 both receive from rank 0 on channel 0"},
		{"ViaSwitch and no step", algo.AllReduce, func(a, _, _ *algo.Lane) { a.ViaSwitch() }, "ViaSwitch has no step"},
		{"an empty span", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(in.Span(0, 1)) }, "a span of 0 chunks, want 1 to 4"},
		{"a span past its window", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(in.Span(3, 1).Within(1, 3)) }, "a span of 3 chunks, want 1 to 2"},
		{"a window past the buffer", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(in.Within(2, 5)) }, "Within(2, 5) is no range of the 4 chunks of in"},
		{"an empty window", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Send(in.Within(2, 2)) }, "Within(2, 2) is no range"},
		{"a window past the ranks", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Within(-1, 2).To(0, 1) }, "Within(-1, 2) is no range of the 4 ranks"},
		{"wrap onto itself", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Within(0, 2).To(3, 0).Signal() }, "lane 0 would send to its own rank"},
		{"a phase on another rank's lane", algo.AllReduce, func(_, _, foreign *algo.Lane) { foreign.Phase("late") }, "the lane belongs to rank 0"},
		{"too many phases", algo.AllReduce, func(a, _, _ *algo.Lane) {
			for i := range 257 {
				a.Phase(strconv.Itoa(i))
			}
		}, "over 256 phases"},
		{"the first mistake wins", algo.AllReduce, func(a, _, _ *algo.Lane) { a.Channel(-2).Times(-3).Send(in) }, "channel -2"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var foreign *algo.Lane
			s, err := algo.Build(algo.Spec{Name: "mine", Collective: tt.collective, Ranks: 4, Chunks: 4}, func(p *algo.Rank) {
				a, b := p.Lane(p.ID-1, p.ID+1), p.Lane(p.ID-1, p.ID+1)
				if p.ID == 1 {
					tt.mistake(a, b, foreign)
				}
				foreign = a
			})
			assert.Nil(t, s)
			assert.ErrorContains(t, err, "algo: mine: rank 1: ")
			assert.ErrorContains(t, err, tt.want)
		})
	}
}

func TestBuildWrapsNumbersAndSkipsEmptyRuns(t *testing.T) {
	var kept *algo.Lane
	s, err := algo.Build(algo.Spec{Name: "mine", Collective: algo.AllGather, Ranks: 2, Chunks: 6}, func(p *algo.Rank) {
		if p.ID == 0 {
			kept = p.Lane(0, -7)
			kept.Times(0).Recv(algo.Out(0)) // would be from itself
			kept.Send(algo.In(4))
			p.Lane(math.MaxInt, 1).Channel(3).Times(2).RecvCopySend(algo.Out(-1).Step(-8))
		}
	})
	require.NoError(t, err)
	kept.Send(algo.In(0)) // too late to change the schedule
	assert.Equal(t, `mine: AllGather, ranks 2, chunks 6
rank 0, lane 0, channel 0
  1 x take in[1], send to 1
rank 0, lane 1, channel 3
  2 x receive from 1, write out[5 step -2], send to 1
`, s.String())
}

func TestNoScheduleCanBeLookedAt(t *testing.T) {
	for _, s := range []*algo.Schedule{nil, {}} {
		assert.Equal(t, "no schedule", s.String())
		assert.Zero(t, s.Spec())
	}
}

func TestPlacementNames(t *testing.T) {
	assert.Equal(t, "InPlace", algo.InPlace.String())
	assert.Equal(t, "Placement(3)", algo.Placement(3).String())
}
