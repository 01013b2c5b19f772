package expr

import (
	"errors"
	"fmt"

	"github.com/goccl/goccl/internal/schedule"
)

// node is a rank's input (no operand), that input folded into left, or left
// combined with right. Only an input is scaled, so the last two round differently.
type node struct {
	rank        int
	left, right value
	depth       int // of the stack that evaluates it
}

// value is an expression with rotation added to each of its ranks.
type value struct {
	node     *node // nil where nothing was written
	rotation int
	column   int
}

// machine runs a schedule on symbols. Of a symmetric one it runs rank 0 alone: what
// that receives is what it sent, rotated. A ring then takes 2n steps rather than 2n².
type machine struct {
	shape     *schedule.Shape
	symmetric bool
	ranks     []*rankState
	links     map[linkKey]*link
	ready     []*laneState
}

type rankState struct {
	id    int
	areas [3][]value // all but In
	input *node
	lanes []*laneState
}

type laneState struct {
	rank    *rankState
	channel int
	cursor  schedule.Cursor
	done    int  // steps
	held    bool // by a dependency
}

type linkKey struct{ from, to, channel int }

type link struct {
	messages []value
	receiver *laneState // if it waits
}

func newMachine(s *schedule.Schedule) *machine {
	m := &machine{shape: s.Shape(), symmetric: isSymmetric(s), links: make(map[linkKey]*link)}
	simulated := m.shape.Ranks
	if m.symmetric {
		simulated = 1
	}
	for id := range simulated {
		r := &rankState{id: id, input: &node{rank: id, depth: 1}}
		for _, a := range []schedule.Area{schedule.Out, schedule.Scratch} {
			r.areas[a] = make([]value, m.shape.Size(a))
		}
		for i, lane := range s.Lanes(id) {
			r.lanes = append(r.lanes, &laneState{rank: r, channel: lane.Channel, cursor: s.Cursor(id, i)})
		}
		m.ranks, m.ready = append(m.ranks, r), append(m.ready, r.lanes...)
	}
	return m
}

func (m *machine) run() error {
	for len(m.ready) > 0 {
		l := m.ready[len(m.ready)-1]
		m.ready = m.ready[:len(m.ready)-1]
		for step, ok := l.cursor.Peek(); ok && m.canTake(l, step); step, ok = l.cursor.Peek() {
			if err := m.take(l, step); err != nil {
				return fmt.Errorf("rank %d, step %d: %w", l.rank.id, l.done, err)
			}
		}
	}
	for _, r := range m.ranks {
		for i, l := range r.lanes {
			if _, unfinished := l.cursor.Peek(); unfinished {
				return fmt.Errorf("rank %d, lane %d waits for ever at step %d", r.id, i, l.done)
			}
		}
	}
	return nil
}

// canTake reports whether step can run, and if not, arranges for l to be woken.
func (m *machine) canTake(l *laneState, step schedule.Step) bool {
	for _, d := range step.After {
		if l.held = l.rank.lanes[d.Lane].done <= d.Step+step.Repeat*d.Stride; l.held {
			return false
		}
	}
	if step.Action.Has(schedule.Receive) {
		if from := m.link(step.Sender, l.rank.id, l.channel); len(from.messages) == 0 {
			from.receiver = l
			return false
		}
	}
	return true
}

func (m *machine) take(l *laneState, step schedule.Step) error {
	r := l.rank
	var v value
	switch {
	case step.Action.Has(schedule.Receive):
		from := m.link(step.Sender, r.id, l.channel)
		v, from.messages = m.seenFrom(step.Sender, from.messages[0]), from.messages[1:]
	case step.Action.Has(schedule.Accumulate):
		if v = r.areas[step.DstArea][step.DstChunk]; v.node == nil {
			return errUnwritten
		}
	}
	if step.Action.Has(schedule.Read) {
		var err error
		if v, err = m.read(r, step, v); err != nil {
			return err
		}
	}
	if step.Action.Has(schedule.Write) {
		r.areas[step.DstArea][step.DstChunk] = v
	}
	if step.Action.Has(schedule.Send) {
		to := m.link(r.id, step.Receiver, l.channel)
		if to.messages = append(to.messages, v); to.receiver != nil {
			m.ready, to.receiver = append(m.ready, to.receiver), nil
		}
	}
	l.cursor.Advance()
	l.done++
	for _, other := range r.lanes {
		if other.held {
			m.ready, other.held = append(m.ready, other), false
		}
	}
	return nil
}

var errUnwritten = errors.New("it reads a chunk that nothing wrote")

// read returns the step's source, reduced with partial if there is one.
func (m *machine) read(r *rankState, step schedule.Step, partial value) (value, error) {
	src := value{node: r.input, column: step.SrcChunk}
	if step.SrcArea != schedule.In {
		src = r.areas[step.SrcArea][step.SrcChunk]
	} else if m.shape.Collective == schedule.AllGather {
		src.column += r.id * m.shape.BlockChunks()
	}
	switch {
	case src.node == nil:
		return value{}, errUnwritten
	case partial.node == nil:
		return src, nil
	case partial.column != src.column:
		return value{}, fmt.Errorf("it reduces chunk %d with chunk %d", src.column, partial.column)
	case step.SrcArea == schedule.In:
		return value{node: &node{rank: r.id, left: partial, depth: partial.node.depth}, column: src.column}, nil
	}
	// Evaluating the deeper operand first keeps the stack logarithmic.
	if partial.node.depth > src.node.depth {
		src, partial = partial, src
	}
	return value{node: &node{left: src, right: partial, depth: max(src.node.depth, partial.node.depth+1)}, column: src.column}, nil
}

func (m *machine) link(from, to, channel int) *link {
	key := linkKey{from, to, channel}
	if m.symmetric {
		key = linkKey{0, (to - from + m.shape.Ranks) % m.shape.Ranks, channel}
	}
	l := m.links[key]
	if l == nil {
		l = new(link)
		m.links[key] = l
	}
	return l
}

// seenFrom returns what a rank has where the simulated rank has v.
func (m *machine) seenFrom(rank int, v value) value {
	if m.symmetric {
		v.rotation = (v.rotation + rank) % m.shape.Ranks
		v.column = (v.column + rank*(m.shape.Chunks/m.shape.Ranks)) % m.shape.Chunks
	}
	return v
}

// output returns what a chunk of a rank's output holds in the end.
func (m *machine) output(rank, chunk int) value {
	if !m.symmetric {
		return m.ranks[rank].areas[schedule.Out][chunk]
	}
	size := m.shape.Size(schedule.Out)
	return m.seenFrom(rank, m.ranks[0].areas[schedule.Out][(chunk-chunkShift(m.shape, schedule.Out, rank)+size)%size])
}
