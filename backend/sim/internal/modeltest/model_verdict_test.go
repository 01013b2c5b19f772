package modeltest

import "slices"

type class string

const (
	right         class = "right"
	mismatch      class = "mismatch"
	deadlock      class = "deadlock"
	lostPeer      class = "lost peer"
	race          class = "race"
	unwrittenRead class = "unwritten read"
	useAfterFree  class = "use after free"
	useAfterClose class = "use after close"
	quitting      class = "the rank's own error"
	stall         class = "stall that nothing proves"
	otherError    class = "other error"
)

// finding is an error that revokes a rank's communicator, or that refuses its step.
type finding struct {
	class      class
	rank, comm int
	detail     int // the refused step, or the lost rank
}

// verdict is the findings that may come first.
type verdict struct {
	certain []finding // one of these must come, unless one of the others does
	lucky   []finding
}

func (m *model) verdict() verdict {
	v := verdict{certain: slices.Clone(m.refusals)}
	doomed := m.doomed()
	for _, l := range m.launches {
		for _, o := range l.ops {
			if o.done || o.comm == none {
				continue
			}
			if doomed[l] {
				v.certain = append(v.certain, finding{deadlock, l.rank, o.comm, 0})
			}
			if o.meeting != nil && o.meeting.mismatched {
				v.certain = append(v.certain, finding{mismatch, l.rank, o.comm, 0})
			}
			for _, rank := range m.awaited(o) {
				if m.left[seat{o.comm, rank}] {
					v.certain = append(v.certain, finding{lostPeer, l.rank, o.comm, rank})
				}
			}
		}
	}
	for r, unconsumed := range m.signals { // these may have come after their receiver left
		if unconsumed > 0 && m.left[seat{r.comm, r.to}] {
			v.lucky = append(v.lucky, finding{lostPeer, r.from, r.comm, r.to})
		}
	}
	return v
}

// awaited returns the ranks that an op waits for now.
func (m *model) awaited(o *op) []int {
	if o.done || !o.launch.started() || o.heldBy() != nil {
		return nil
	}
	return m.missing(o)
}

// doomed returns the launches and ops that wait for a cycle: those that are left
// when everything that waits for nothing has been taken away, again and again.
func (m *model) doomed() map[any]bool {
	waits := map[any][]any{}
	for _, l := range m.launches {
		if l.finished {
			continue
		}
		for _, earlier := range l.predecessors() {
			waits[l] = append(waits[l], earlier)
		}
		for _, o := range l.ops {
			waits[l] = append(waits[l], o)
			if earlier := o.heldBy(); earlier != nil && l.started() {
				waits[o] = append(waits[o], earlier)
			}
			for _, rank := range m.awaited(o) {
				waits[o] = append(waits[o], m.obstacles(o, m.hosts[rank])...)
			}
		}
	}
	doomed := map[any]bool{}
	for node := range waits {
		doomed[node] = true
	}
	for before := 0; before != len(doomed); {
		before = len(doomed)
		for node := range doomed {
			if !slices.ContainsFunc(waits[node], func(other any) bool { return doomed[other] }) {
				delete(doomed, node)
			}
		}
	}
	return doomed
}

// obstacles returns what must finish before a rank can give an op what it waits for,
// whatever any goroutine does next.
func (m *model) obstacles(o *op, h *host) []any {
	oldest := func(test func(*launch) bool) *launch {
		if at := slices.IndexFunc(h.launches, func(l *launch) bool { return !l.finished && test(l) }); at >= 0 {
			return h.launches[at]
		}
		return nil
	}
	if o.oneSided() && len(m.newToOneSided(o.comm)) > 0 {
		// The rank need only issue a call, but a communicator serves one goroutine at a time.
		if h.begun && m.steps[h.rank][h.next].wait && h.current.uses(o.comm) {
			return []any{h.current}
		}
		return nil
	}
	first := oldest(func(l *launch) bool { return l.uses(o.comm) })
	if o.kind == waitSignal && first != nil && first.started() {
		for _, s := range first.ops {
			if s.kind == signal && !s.done && s.comm == o.comm && s.peer == o.launch.rank {
				return []any{s}
			}
		}
	}
	if m.relax {
		return []any{first}
	}
	return []any{first, oldest((*launch).communicates)}
}
