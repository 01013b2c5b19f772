package algo

import "github.com/goccl/goccl/internal/schedule"

// linkCapacity is the number of messages that a link of NCCL's Simple protocol holds.
const linkCapacity = 2

// lowering acts out the moves, each as early as it can, on links of that capacity, and writes
// down every step that it takes. A send waits until its receive could follow at once, so the
// act always ends. The lanes then have an order in which they finish, and since no step
// has a choice, they finish in every order.
type lowering struct {
	*stepWriter
	ready    []*move
	inFlight []*move // oldest first
}

func lower(shape *schedule.Shape, moves []*move) [][]schedule.Lane {
	route(moves)
	l := lowering{stepWriter: newStepWriter(shape)}
	for _, m := range moves {
		if m.waits == 0 {
			l.ready = append(l.ready, m)
		}
	}
	for l.startReady(); len(l.inFlight) > 0; l.startReady() {
		m := l.inFlight[0]
		l.inFlight = l.inFlight[1:]
		l.receive(m)
	}
	return l.finish()
}

func (l *lowering) startReady() {
	for len(l.ready) > 0 {
		m := l.ready[0]
		l.ready = l.ready[1:]
		switch {
		case m.started:
		case m.elided:
			l.complete(m)
		case !m.remote():
			action := schedule.Read | schedule.Write
			if m.reduce {
				action |= schedule.Accumulate
			}
			l.write(l.localLane(m.dst.rank), step{action: action, phase: m.phase, src: m.src, dst: m.dst})
			l.complete(m)
		case m.out.inFlight == linkCapacity:
			m.out.waiting = append(m.out.waiting, m)
		default:
			l.write(l.linkLane(m.src.rank, m.out), step{action: schedule.Read | schedule.Send, phase: m.phase, src: m.src, to: m.dst.rank})
			l.launch(m)
		}
	}
}

func (l *lowering) launch(m *move) {
	m.started = true
	m.out.inFlight++
	l.inFlight = append(l.inFlight, m)
}

func (l *lowering) complete(m *move) {
	for _, next := range m.unblocks {
		if next.waits--; next.waits == 0 {
			l.ready = append(l.ready, next)
		}
	}
}

func (l *lowering) receive(m *move) {
	if m.out.inFlight--; len(m.out.waiting) > 0 {
		l.ready, m.out.waiting = append(l.ready, m.out.waiting[0]), m.out.waiting[1:]
	}
	l.complete(m)

	s := step{action: schedule.Receive | schedule.Write, phase: m.phase, dst: m.dst, from: m.src.rank}
	if m.reduce {
		s.action, s.src = s.action|schedule.Read, m.own()
	}
	if r := m.relay; r != nil && r.waits == 0 && m.in.pair == r.out && r.out.inFlight < linkCapacity {
		s.action, s.to = s.action|schedule.Send, r.dst.rank
		if m.reduce && m.outputs == 0 && m.readers == m.dst.count {
			s.action &^= schedule.Write // the relay is its only reader
		}
		l.launch(r)
	}
	l.write(l.linkLane(m.dst.rank, m.in), s)
}
