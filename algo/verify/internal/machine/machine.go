package machine

import "github.com/goccl/goccl/internal/schedule"

// Event is a step being taken.
type Event struct {
	*schedule.Run
	Rank, Repeat int
	Lane, Step   int32
	// Sender is the step whose message, of SentCount chunks, this one receives; or None.
	Sender, SentCount int32
	// InSlot and OutSlot are small numbers for the messages received and sent, which no other
	// message in flight has. They may be equal.
	InSlot, OutSlot int32
}

// Machine is the state of one run.
type Machine struct {
	*Program
	// Capacity is the number of messages that a link holds. A step that receives and sends
	// needs room for its message before it takes the other.
	Capacity int

	routes   routes
	links    []link
	messages []message // from 1
	freeSlot int32

	states   []laneState
	ready    []int32
	crowded  []int32 // lanes that have waited for room since the capacity last grew
	sleepers []int32 // for each step, 1 more than the first lane that waits for it
	left     int32   // steps
}

type laneState struct {
	runs         []schedule.Run
	channel      int
	step, repeat int32
	met          int32 // dependencies of the current step that are known to be done
	nextSleeper  int32
	in, out      port
	cause        Cause
	listed       bool // in crowded
}

// New returns a machine at the start of a program, with links of capacity 1. Each end of a
// link must belong to one lane, and each dependency must name a step.
func New(p *Program) *Machine {
	m := &Machine{
		Program: p, Capacity: 1, routes: newRoutes(p.Schedule), messages: make([]message, 1),
		states: make([]laneState, p.LaneCount()), left: p.StepCount(),
	}
	m.links = make([]link, m.routes.count)
	for lane := range p.LaneCount() {
		l := p.Lane(lane)
		m.states[lane] = laneState{runs: l.Runs, channel: l.Channel, step: p.FirstStep(lane), in: port{peer: None}, out: port{peer: None}}
		m.ready = append(m.ready, lane)
	}
	return m
}

// Run takes steps until none can be taken, or until visit returns false, which ends the machine's use.
func (m *Machine) Run(visit func(*Event) bool) bool {
	var (
		e     Event
		round []int32
	)
	for len(m.ready) > 0 {
		round, m.ready = m.ready, round[:0]
		for _, lane := range round {
			e.Lane, e.Rank = lane, m.Rank(lane)
			for s := &m.states[lane]; len(s.runs) > 0 && m.take(s, &e); {
				if !visit(&e) {
					return false
				}
			}
		}
	}
	return true
}

// Done reports whether every step was taken.
func (m *Machine) Done() bool { return m.left == 0 }

// Grow adds 1 to the capacity if that lets a stalled machine go on, and reports whether it did.
func (m *Machine) Grow() bool {
	for _, lane := range m.crowded {
		s := &m.states[lane]
		if s.listed = false; s.cause == ForRoom {
			m.wake(&m.links[s.out.link])
		}
	}
	if m.crowded = m.crowded[:0]; len(m.ready) == 0 {
		return false
	}
	m.Capacity++
	return true
}

// take takes a lane's next step and describes it in e, or puts the lane to sleep.
func (m *Machine) take(s *laneState, e *Event) bool {
	r := &s.runs[0]
	e.Run, e.Repeat, e.Step, e.Sender = r, int(s.repeat), s.step, None
	if len(r.After) > 0 && !m.dependenciesMet(s, e) {
		return false
	}
	receives, sends := r.Action.Has(schedule.Receive), r.Action.Has(schedule.Send)
	if receives && !m.hasMessage(s, e) || sends && !m.hasRoom(s, e) {
		return false
	}
	if receives {
		l := &m.links[s.in.link]
		slot, msg := m.pop(l)
		e.InSlot, e.Sender, e.SentCount = slot, msg.step, msg.count
		m.wake(l)
	}
	if sends {
		l := &m.links[s.out.link]
		e.OutSlot = m.push(l, s.step, r.Count)
		m.wake(l)
	}
	if m.sleepers != nil {
		for next := m.sleepers[s.step]; next != 0; next = m.states[next-1].nextSleeper {
			m.resume(next - 1)
		}
	}
	s.step, s.repeat, s.met = s.step+1, s.repeat+1, 0
	if m.left--; s.repeat == r.Times {
		s.runs, s.repeat = s.runs[1:], 0
	}
	return true
}

func (m *Machine) dependenciesMet(s *laneState, e *Event) bool {
	for ; int(s.met) < len(e.After); s.met++ {
		if lane, step := m.Awaited(e.Rank, e.After[s.met], e.Repeat); m.states[lane].step <= step {
			if m.sleepers == nil {
				m.sleepers = make([]int32, m.StepCount())
			}
			s.cause, s.nextSleeper, m.sleepers[step] = ForStep, m.sleepers[step], e.Lane+1
			return false
		}
	}
	return true
}

func (m *Machine) hasMessage(s *laneState, e *Event) bool {
	if peer := int32(e.From.At(e.Repeat, 0)); peer != s.in.peer {
		m.connect(&s.in, peer, Route{peer, int32(e.Rank), s.channel})
	}
	l := &m.links[s.in.link]
	if l.length == 0 {
		s.cause, l.sleeper = ForMessage, e.Lane+1
	}
	return l.length > 0
}

func (m *Machine) hasRoom(s *laneState, e *Event) bool {
	if peer := int32(e.To.At(e.Repeat, 0)); peer != s.out.peer {
		m.connect(&s.out, peer, Route{int32(e.Rank), peer, s.channel})
	}
	l := &m.links[s.out.link]
	if int(l.length) < m.Capacity {
		return true
	}
	s.cause, l.sleeper = ForRoom, e.Lane+1
	if !s.listed {
		s.listed, m.crowded = true, append(m.crowded, e.Lane)
	}
	return false
}

func (m *Machine) wake(l *link) {
	if l.sleeper != 0 {
		m.resume(l.sleeper - 1)
		l.sleeper = 0
	}
}

func (m *Machine) resume(lane int32) {
	m.states[lane].cause, m.ready = 0, append(m.ready, lane)
}
