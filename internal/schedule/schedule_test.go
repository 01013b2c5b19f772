package schedule_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/internal/schedule"
)

func TestAreaSizes(t *testing.T) {
	for c, want := range map[schedule.Collective][4]int{
		schedule.AllReduce: {12, 12, 5, 12}, schedule.Reduce: {12, 12, 5, 12}, schedule.Broadcast: {12, 12, 5, 12},
		schedule.ReduceScatter: {12, 3, 5, 3}, schedule.AllGather: {3, 12, 5, 3},
		schedule.Scatter: {12, 3, 5, 3}, schedule.Gather: {3, 12, 5, 3}, schedule.AllToAll: {12, 12, 5, 3},
	} {
		s := schedule.Shape{Collective: c, Ranks: 4, Chunks: 12, Scratch: 5}
		assert.Equal(t, want, [4]int{s.Size(schedule.In), s.Size(schedule.Out), s.Size(schedule.Scratch), s.BlockChunks()}, c)
	}
}

func TestStepsWrapEachIndexAtItsOwnCount(t *testing.T) {
	const chunks = 1 << 24
	relay := schedule.Run{
		Action: schedule.Receive | schedule.Read | schedule.Write | schedule.Send, Times: 1000, DstArea: schedule.Scratch,
		From: schedule.Index{Mod: 7, Start: 1, Stride: 6}, To: schedule.Index{Mod: 7, Start: 5, Stride: 1},
		Src: schedule.Index{Mod: chunks, Start: 1, Stride: chunks - 1}, Dst: schedule.Index{Mod: 3, Stride: 2},
	}
	shape := schedule.Shape{Collective: schedule.AllReduce, Ranks: 7, Chunks: chunks, Scratch: 3}
	s := schedule.New(shape, [][]schedule.Lane{{{Runs: []schedule.Run{relay, relay}}}})
	var got [][5]int
	for step := range s.Steps(0, 0) {
		got = append(got, [5]int{step.Repeat, step.Sender, step.Receiver, step.SrcChunk, step.DstChunk})
	}
	assert.Len(t, got, 2000)
	assert.Equal(t, [][5]int{{0, 1, 5, 1, 0}, {1, 0, 6, 0, 2}, {2, 6, 0, chunks - 1, 1}}, got[:3])
	assert.Equal(t, [5]int{999, 3, 3, chunks - 998, 0}, got[999], "repeat times stride needs more than 32 bits")
	assert.Equal(t, got[0], got[1000], "the next run starts afresh")
}
