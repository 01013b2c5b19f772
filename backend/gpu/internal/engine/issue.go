package engine

import (
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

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
