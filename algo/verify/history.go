package verify

import (
	"github.com/goccl/goccl/algo/verify/internal/machine"
	"github.com/goccl/goccl/internal/schedule"
)

// ref names a value in a history: a move if it is positive, an input chunk if negative.
// 0 is nothing, or garbage.
type ref int32

// move is a step's handling of one chunk.
type move struct {
	step, chunk int32 // the chunk among the step's
	own, other  ref   // its source; and the message, or the destination that it accumulates in
	replaced    ref   // what its destination held
}

// history has every move of a replay, in order.
type history struct {
	moves       []move // from 1
	inputChunks int
}

const maxReplayMoves = 40 << 20

func (h *history) leaf(s source) ref { return ref(-1 - (s.rank*h.inputChunks + s.chunk)) }

func (h *history) source(leaf ref) source {
	n := int(-1 - leaf)
	return source{n / h.inputChunks, n % h.inputChunks}
}

func (m *memory) record(e *machine.Event, i int, own, other value) ref {
	mv := move{step: e.Step, chunk: int32(i), own: ref(own.tree), other: ref(other.tree)}
	if e.Action.Has(schedule.Write) {
		mv.replaced = ref(m.peek(e.Rank, m.origins[e.Rank][e.DstArea]+e.Dst.At(e.Repeat, i)).tree)
	}
	m.history.moves = append(m.history.moves, mv)
	return ref(len(m.history.moves) - 1)
}

// replay runs the schedule again in m, now with a history, unless that would be too long.
func (c *checker) replay(m *memory) bool {
	if c.size.moves > maxReplayMoves {
		return false
	}
	clear(m.cells)
	m.faults = accessFaults{}
	m.history = &history{moves: make([]move, 1, 1+c.size.moves), inputChunks: m.inputChunks}
	return c.rerun(m)
}
