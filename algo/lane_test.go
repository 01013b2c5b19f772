package algo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
)

func onRankZero(t *testing.T, spec algo.Spec, program func(*algo.Lane)) *algo.Schedule {
	t.Helper()
	s, err := algo.Build(spec, func(p *algo.Rank) {
		if p.ID == 0 {
			program(p.Lane(1, 1))
		}
	})
	require.NoError(t, err)
	return s
}

func TestChunksOfEachStep(t *testing.T) {
	for _, tt := range []struct {
		name  string
		chunk algo.Chunk
		want  [][]int
	}{
		{"a span wraps", algo.In(8).Span(3, 1), [][]int{{8, 9, 0}, {8, 9, 0}}},
		{"backward, with gaps", algo.In(3).Span(3, -2).Step(1), [][]int{{3, 1, 9}, {4, 2, 0}}},
		{"a window wraps repeats", algo.In(6).Step(1).Within(4, 7), [][]int{{6}, {4}}},
		{"and spans", algo.In(5).Span(2, 1).Step(1).Within(4, 7), [][]int{{5, 6}, {6, 4}}},
		{"and the first number", algo.In(-1).Step(-1).Within(4, 7), [][]int{{5}, {4}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := onRankZero(t, algo.Spec{Collective: algo.AllReduce, Ranks: 2, Chunks: 10}, func(l *algo.Lane) { l.Times(2).Send(tt.chunk) })
			var got [][]int
			for step := range form(s).Steps(0, 0) {
				var chunks []int
				for i := range int(step.Count) {
					chunks = append(chunks, step.Src.At(step.Repeat, i))
				}
				got = append(got, chunks)
			}
			assert.Equal(t, tt.want, got)
		})
	}
}

func TestPeersWrapWithinAWindow(t *testing.T) {
	s := onRankZero(t, algo.Spec{Collective: algo.Barrier, Ranks: 8}, func(l *algo.Lane) {
		l.Within(4, 7).Signal() // keeps the peer that it had
		l.To(5, 1).Times(4).Signal()
		l.To(3, 0).Signal()
	})
	assert.Equal(t, []int{1, 5, 6, 4, 5, 6}, peersOf(s, 0))
}

func TestPhaseLastsAndViaSwitchDoesNot(t *testing.T) {
	s := onRankZero(t, algo.Spec{Name: "mine", Collective: algo.AllReduce, Ranks: 2, Chunks: 4, Placement: algo.InPlace}, func(l *algo.Lane) {
		l.Signal()
		l.Phase("a").ViaSwitch().Send(algo.In(1).Span(2, -1).Within(0, 3))
		l.WaitSignal()
		l.Phase("b").ViaSwitch().Times(0).Send(algo.In(0))
		l.Phase("a").Recv(algo.In(0))
	})
	assert.Equal(t, []string{"a", "b"}, form(s).Shape().Phases)
	assert.Equal(t, `mine: AllReduce, ranks 2, chunks 4, in place
rank 0, lane 0, channel 0
  1 x send to 1
  1 x take in[1 span 2 gap -1 within 0:3], send to 1, via the switch, in phase a
  1 x receive from 1, in phase a
  1 x receive from 1, write in[0], in phase a
`, s.String())
}

func TestABarrierHasNoChunks(t *testing.T) {
	_, err := algo.Build(algo.Spec{Collective: algo.Barrier, Ranks: 2}, func(p *algo.Rank) { p.Lane(0, p.ID+1).Send(algo.In(0)) })
	assert.ErrorContains(t, err, "it uses a chunk, but a Barrier has none")
	_, err = algo.Build(algo.Spec{Collective: algo.Barrier, Ranks: 2, Chunks: 1}, func(*algo.Rank) {})
	assert.ErrorContains(t, err, "but a Barrier has none")
}

func TestSpecComesBack(t *testing.T) {
	spec := algo.Spec{Name: "mine", Collective: algo.Gather, Ranks: 3, Root: 2, Chunks: 6, Scratch: 5, Placement: algo.InPlace}
	assert.Equal(t, spec, onRankZero(t, spec, func(l *algo.Lane) { l.Recv(algo.Out(0)) }).Spec(), "in place, every rank has the whole buffer")
}
