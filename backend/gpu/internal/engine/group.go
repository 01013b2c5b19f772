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
			ops[end].Result = w.endBrokenGroup(ops[end], ops[at].Func)
		}
		for _, c := range g.conns {
			c.inProgress.Store(ops[end].Result == int32(backend.InProgress))
		}
		if err != nil {
			w.failGroup(err)
		}
	}
}

// endBrokenGroup ends a group in which a call failed. RCCL makes three calls of an inner group, which
// their failure may leave open. All later groups of the thread would then succeed, and launch nothing.
func (w *worker) endBrokenGroup(end native.Op, failed native.Func) (result int32) {
	lib, ops := w.gpu.engine.lib, []native.Op{end}
	if lib.RCCL && (failed == native.AlltoAll || failed == native.Gather || failed == native.Scatter) {
		ops = append(ops, end) // run only if the first succeeds, as an inner one does
	}
	return ops[min(lib.Run(ops, w.group.task.data), len(ops)-1)].Result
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
		c.inProgress.Store(false)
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
