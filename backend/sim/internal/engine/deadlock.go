package engine

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/backend/sim/internal/diagnose"
)

// A task waits for the tasks before it, and each waiting op for its missing ranks.
// A missing rank's call, issued or not, can start only after the task at the head
// of that rank's launch order. All of these waits must end, so any cycle is a deadlock,
// whatever the hosts do next.

// suspect notes that a cycle may have formed through one of d's tasks.
func (e *Engine) suspect(d *device) {
	if d.suspect {
		return
	}
	if len(e.suspects) > 2*len(e.devices) {
		e.suspects = slices.DeleteFunc(e.suspects, func(d *device) bool { return d.handles == 0 })
	}
	d.suspect, e.suspects = true, append(e.suspects, d)
}

// findDeadlocks looks for a cycle through the suspects, and fails all that one blocks.
func (e *Engine) findDeadlocks() {
	s := &e.search
	s.begin(true, false)
	found := false
	for _, d := range e.suspects {
		d.suspect = false
		for _, m := range d.members {
			found = found || d.oldest != nil && m.comm.table.Awaited(m.rank) && s.member(m) != nil
		}
	}
	clear(e.suspects)
	if e.suspects = e.suspects[:0]; found {
		e.failDeadlocked()
	}
}

func (e *Engine) failDeadlocked() {
	var tasks []*task
	for d := range e.devices {
		for t := d.oldest; t != nil; t = t.newer {
			tasks = append(tasks, t)
		}
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(a.device.info.Ordinal, b.device.info.Ordinal) })

	// A cycle that does without the device-order rule is the better explanation.
	s := &e.search
	s.begin(false, true)
	for _, t := range tasks {
		s.task(t)
	}
	s.deviceOrder = true
	s.pass++
	for _, t := range tasks {
		f := s.task(t)
		for i := range t.ops {
			if o := &t.ops[i]; f != nil && o.member != nil && (o.state == queued || o.state == waiting) {
				e.fail(o, f, nil)
			}
		}
	}
}

// search is a depth-first walk of the waits. Its methods return the deadlock that
// a node leads to, or nil.
type search struct {
	deviceOrder bool // follow the edges of that rule
	explain     bool
	// Marks of the current pass are valid, and findings from firstPass on.
	firstPass, pass uint64
	path            []step
}

// mark is a search's note on a task or a collective.
type mark struct {
	pass    uint64
	onPath  bool
	depth   int
	finding *diagnose.Finding
}

// step is an edge of the path: an op that waits, or a task behind another.
type step struct {
	op     *op
	task   *task
	behind diagnose.Order
}

var unexplained = new(diagnose.Finding)

func (s *search) begin(deviceOrder, explain bool) {
	s.pass++
	s.deviceOrder, s.explain, s.firstPass = deviceOrder, explain, s.pass
}

// enter reports whether a node is new to this pass. If not, it returns what is known of it.
func (s *search) enter(m *mark) (known *diagnose.Finding, fresh bool) {
	switch {
	case m.pass >= s.firstPass && m.finding != nil:
		return m.finding, false
	case m.pass != s.pass:
		*m = mark{pass: s.pass, onPath: true, depth: len(s.path)}
		return nil, true
	case !m.onPath:
		return nil, false
	case !s.explain:
		return unexplained, false
	}
	return diagnose.Deadlock(describeCycle(s.path[m.depth:]), s.deviceOrder), false
}

func (s *search) task(t *task) *diagnose.Finding {
	if t == nil {
		return nil
	}
	f, fresh := s.enter(&t.mark)
	if !fresh {
		return f
	}
	for _, earlier := range t.after {
		if f == nil && (s.deviceOrder || earlier.order != deviceOrder) {
			s.path = append(s.path, step{task: t, behind: earlier.order})
			f = s.task(earlier.task)
			s.pop()
		}
	}
	for i := range t.ops {
		if o := &t.ops[i]; f == nil && o.state == waiting && o.member.absence == nil {
			f = s.op(o)
		}
	}
	t.mark.onPath, t.mark.finding = false, f
	return f
}

// op follows a waiting op. The ops of one collective are one node, so that a pass is linear.
func (s *search) op(o *op) (f *diagnose.Finding) {
	if round := o.call.Round(); round != nil {
		if round.Note == nil {
			round.Note = new(mark)
		}
		shared := round.Note.(*mark)
		if known, fresh := s.enter(shared); !fresh {
			return known
		}
		defer func() { shared.onPath, shared.finding = false, f }()
	}
	c := o.member.comm
	s.path = append(s.path, step{op: o})
	for rank := c.table.NextMissing(&o.call, 0); rank >= 0 && f == nil; rank = c.table.NextMissing(&o.call, rank+1) {
		f = s.member(c.members[rank])
	}
	s.pop()
	return f
}

// member follows what a member's next call must wait for.
func (s *search) member(m *Member) *diagnose.Finding {
	f := s.task(m.device.head(m.chain))
	if f == nil && s.deviceOrder {
		f = s.task(m.device.head(&m.device.order))
	}
	return f
}

func (s *search) pop() {
	s.path[len(s.path)-1] = step{}
	s.path = s.path[:len(s.path)-1]
}

// describeCycle starts at the wait of the lowest device, so that reruns read alike,
// and gives only the first of several tasks queued in a row.
func describeCycle(cycle []step) []diagnose.Wait {
	start := slices.IndexFunc(cycle, func(s step) bool { return s.op != nil })
	for i, s := range cycle {
		if s.op != nil && s.op.task.device.info.Ordinal < cycle[start].op.task.device.info.Ordinal {
			start = i
		}
	}
	var waits []diagnose.Wait
	for _, s := range slices.Concat(cycle[start:], cycle[:start]) {
		if s.op != nil {
			waits = append(waits, s.op.wait())
		} else if last := &waits[len(waits)-1]; last.Behind == 0 {
			waits = append(waits, diagnose.Wait{Call: s.task.snapshot(), Behind: s.behind})
		} else {
			last.Behind = max(last.Behind, s.behind)
		}
	}
	return waits
}
