package schedule_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/internal/schedule"
)

func TestOriginsAndCells(t *testing.T) {
	for _, tt := range []struct {
		collective schedule.Collective
		inPlace    bool
		want       [4]int // rank 2's input, output and scratch, and the cells
	}{
		{schedule.AllReduce, false, [4]int{0, 12, 24, 29}},
		{schedule.AllReduce, true, [4]int{0, 0, 12, 17}},
		{schedule.AllToAll, true, [4]int{0, 0, 12, 17}},
		{schedule.AllGather, false, [4]int{0, 3, 15, 20}},
		{schedule.AllGather, true, [4]int{6, 0, 12, 17}},
		{schedule.ReduceScatter, false, [4]int{0, 12, 15, 20}},
		{schedule.ReduceScatter, true, [4]int{0, 6, 12, 17}},
	} {
		s := schedule.Shape{Collective: tt.collective, Ranks: 4, Chunks: 12, Scratch: 5}
		origin := func(a schedule.Area) int { return s.Origin(2, a, tt.inPlace) }
		assert.Equal(t, tt.want, [4]int{origin(schedule.In), origin(schedule.Out), origin(schedule.Scratch), s.Cells(tt.inPlace)}, "%+v", tt)
	}
}

func TestOnlyTheRootHasSomeAreas(t *testing.T) {
	for c, want := range map[schedule.Collective][2]bool{
		schedule.Reduce: {true, false}, schedule.Gather: {true, false},
		schedule.Broadcast: {false, true}, schedule.Scatter: {false, true}, schedule.AllToAll: {true, true},
	} {
		s := schedule.Shape{Collective: c, Ranks: 4, Root: 1}
		assert.Equal(t, want, [2]bool{s.Has(0, schedule.In), s.Has(0, schedule.Out)}, c)
		assert.True(t, s.Has(1, schedule.In) && s.Has(1, schedule.Out) && s.Has(0, schedule.Scratch), c)
	}
}

func TestParseCollective(t *testing.T) {
	for name, want := range map[string]schedule.Collective{
		"all_reduce": schedule.AllReduce, "alltoall": schedule.AllToAll, "Reduce-Scatter": schedule.ReduceScatter, "BARRIER": schedule.Barrier,
	} {
		got, err := schedule.ParseCollective(name)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := schedule.ParseCollective("sendrecv")
	assert.ErrorContains(t, err, `unknown collective "sendrecv", want one of AllReduce, `)
}

func TestDescribeGivesOneRepeat(t *testing.T) {
	run := schedule.Run{
		Action: schedule.Receive | schedule.Write, DstArea: schedule.Out, Times: 3, Count: 2, Phase: 1,
		From: schedule.Index{Base: 4, Mod: 4, Start: 3, Stride: 1}, Dst: schedule.Index{Base: 2, Mod: 6, Start: 1, Stride: 5, Gap: 2},
		After: []schedule.Dependency{{Lane: 1, Step: 4, Stride: 3}},
	}
	s := schedule.New(schedule.Shape{Collective: schedule.AllReduce, Ranks: 8, Chunks: 8, Phases: []string{"last"}}, nil)
	assert.Equal(t, "after lane 1[10], receive from 5, write out[7 span 2 gap 2 within 2:8], in phase last", s.Describe(run.Step(2)))
}
