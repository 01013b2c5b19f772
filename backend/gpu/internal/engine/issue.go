package engine

import (
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// group is the NCCL group that a worker has begun, and whose calls are not on their
// streams yet. Meanwhile the worker issues only tasks without one.
type group struct {
	task  *task
	conns []*conn // whose turn the worker holds
	// stopping is set once the group has failed. It counts the conns handed to their stoppers.
	stopping int
}

func (t *task) omitCopies(g *gpu) {
	onDevice := func(op native.Op) bool { return op.Device == g.binding && op.Func != native.EventRecord }
	t.before, t.after = slices.DeleteFunc(t.before, onDevice), slices.DeleteFunc(t.after, onDevice)
}

// gather makes a part's leading stream wait for its others.
func (p *part) gather(ops []native.Op) []native.Op {
	for _, s := range p.streams[1:] {
		ops = append(ops, p.gpu.op(native.EventRecord, p.event, s.handle), p.gpu.op(native.StreamWaitEvent, p.event, p.lead()))
	}
	return ops
}

// mark records a part's event, and makes its other streams wait for that.
func (p *part) mark(ops []native.Op) []native.Op {
	ops = append(ops, p.gpu.op(native.EventRecord, p.event, p.lead()))
	for _, s := range p.streams[1:] {
		ops = append(ops, p.gpu.op(native.StreamWaitEvent, p.event, s.handle))
	}
	return ops
}

// opening appends what precedes the group. NCCL ties together only the streams of one
// communicator, and only if it has several ranks.
func (t *task) opening(ops []native.Op) []native.Op {
	for _, p := range t.parts {
		ops = p.gather(ops)
	}
	ops = append(ops, t.before...)
	for _, p := range t.parts {
		if len(p.streams) > 1 {
			ops = p.mark(ops)
		}
	}
	return ops
}

// closing appends what follows the group.
func (t *task) closing(ops, after []native.Op) []native.Op {
	for _, p := range t.parts {
		ops = p.gather(ops)
	}
	ops = append(ops, after...)
	for _, p := range t.parts {
		ops = p.mark(ops)
	}
	return ops
}

// run runs the worker's ops, and returns the first failure.
func (w *worker) run(ops []native.Op) *backend.Error {
	lib := w.gpu.engine.lib
	if w.ops = ops; len(ops) == 0 {
		return nil
	}
	if at := lib.Run(ops, nil); at < len(ops) {
		return lib.Failure(&ops[at])
	}
	return nil
}

func (w *worker) issue(t *task) {
	for _, p := range t.parts {
		if p.event != 0 {
			continue
		}
		event, err := p.gpu.createEvent(untimed)
		if err != nil {
			w.finish(t, err)
			return
		}
		p.event = event
	}
	if len(t.calls) == 0 {
		w.finish(t, w.run(t.closing(t.opening(w.ops[:0]), t.after)))
		return
	}
	// A copy can block, so no communicator is held yet.
	if err := w.run(t.opening(w.ops[:0])); err != nil {
		w.finish(t, err)
		return
	}
	w.beginGroup(t)
}

// beginGroup replays a task's calls. If the library takes them at once, that is the only
// crossing into C.
func (w *worker) beginGroup(t *task) {
	g, lib, first := &w.group, w.gpu.engine.lib, t.parts[0].gpu
	g.task = t
	for _, p := range t.parts {
		for _, c := range p.conns {
			if c.takeTurn(0) {
				g.conns = append(g.conns, c)
			} else { // it is revoked, and the part has failed
				t.calls = slices.DeleteFunc(t.calls, func(op native.Op) bool { return op.Comm == c.comm })
			}
		}
	}
	ops := append(append(w.ops[:0], first.op(native.GroupStart)), t.calls...)
	end := len(ops)
	if ops = append(ops, first.op(native.GroupEnd)); t.simulate {
		ops[end].Func = native.GroupSimulateEnd
	}
	ops = t.closing(ops, t.after)
	w.ops = ops
	at := lib.Run(ops, t.data)
	for at < end && lib.Failure(&ops[at]) == nil {
		at += 1 + lib.Run(ops[at+1:], t.data)
	}
	switch {
	case at == len(ops):
		w.endGroup(nil)
	case at > end:
		w.endGroup(lib.Failure(&ops[at]))
	default:
		err := lib.Failure(&ops[at])
		if at < end {
			lib.Run(ops[end:end+1], t.data)
		}
		if err != nil {
			w.failGroup(err)
		}
	}
}

// advance reports whether the group in progress has ended.
func (w *worker) advance() bool {
	g := &w.group
	if g.stopping > 0 {
		return w.awaitStoppers()
	}
	if slices.ContainsFunc(g.conns, func(c *conn) bool { return c.stops.Load() > 0 }) {
		w.failGroup(problem(backend.ErrAborted, "another communicator of its group was revoked while NCCL was starting the group"))
		return false
	}
	for _, c := range g.conns {
		busy, err := c.gpu.state(c.comm)
		if err != nil {
			w.failGroup(err)
		}
		if busy || err != nil {
			return false
		}
	}
	for _, c := range g.conns {
		c.gpu.joinJob(c.comm)
	}
	w.endGroup(w.run(g.task.closing(w.ops[:0], g.task.after)))
	return true
}

func (w *worker) endGroup(err *backend.Error) {
	g := &w.group
	for _, c := range g.conns[g.stopping:] {
		c.turn.Unlock()
	}
	t := g.task
	clear(g.conns)
	*g = group{conns: g.conns[:0]}
	w.finish(t, err)
}

// failGroup revokes all of the group's communicators, which share NCCL's job.
func (w *worker) failGroup(err *backend.Error) {
	g, e := &w.group, w.gpu.engine
	if len(g.conns) == 0 {
		w.endGroup(err)
		return
	}
	e.mu.Lock()
	for _, c := range g.conns {
		c.revoke(err)
	}
	e.unlock()
	g.conns[0].turn.Unlock()
	g.stopping = 1
}

// awaitStoppers lets the communicators be stopped one by one, since the first to stop
// must be alone in ending the job. Only then can nothing more reach the streams.
func (w *worker) awaitStoppers() bool {
	g, e := &w.group, w.gpu.engine
	e.mu.Lock()
	stopping, err := g.conns[g.stopping-1].stopping, g.conns[0].err
	e.mu.Unlock()
	switch {
	case stopping:
		return false
	case g.stopping < len(g.conns):
		g.conns[g.stopping].turn.Unlock()
		g.stopping++
	default:
		w.endGroup(err)
	}
	return true
}

// finish marks a task as issued. One that failed gets its events too, since some of its
// ops may be on the streams.
func (w *worker) finish(t *task, err *backend.Error) {
	e := w.gpu.engine
	if err != nil && !slices.ContainsFunc(t.parts, func(p *part) bool { return p.event == 0 }) {
		e.lib.RunAll(t.closing(w.ops[:0], nil))
	}
	e.mu.Lock()
	if err != nil {
		for _, p := range t.parts {
			p.cancel(err)
		}
	}
	e.markIssued(t)
	e.unlock()
}
