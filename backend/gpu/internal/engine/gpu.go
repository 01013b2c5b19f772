package engine

import (
	"strconv"
	"sync"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/library"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// gpu is one physical device, which all handles on it share.
type gpu struct {
	engine *Engine
	*library.Device

	contextMu sync.Mutex
	binding   uint64 // an op's Device; set before any handle has a worker
	retained  bool

	// pollMu is held while events are queried or destroyed. It guards the scratch lists.
	pollMu  sync.Mutex
	probes  []probe
	queries []native.Op
	checked []*conn
	sweepMu sync.Mutex

	shared     *worker // of the handles that are not private
	workers    int
	conns      []*conn
	memories   map[*memory]struct{}
	unfinished []*part   // in no order
	busy       []*stream // those with parts in flight

	events  [2][]uint64 // idle ones: untimed, then timed
	staging [2]pool     // on the device, then pinned
	// garbage destroys streams and events. That may wait for the whole device, and so for any
	// peer that a kernel waits for, so it is put off until the device is idle.
	garbage []native.Op
}

// retainContext makes the device's primary context, which NCCL's own runtime uses too.
func (g *gpu) retainContext() (err *backend.Error) {
	g.contextMu.Lock()
	defer g.contextMu.Unlock()
	switch lib := g.engine.lib; {
	case g.binding != 0:
	case lib.RCCL:
		g.binding = g.Handle + 1
	default:
		var context uint64
		if context, err = lib.Call(native.Op{Func: native.ContextRetain, Args: native.Args{g.Handle}}, nil); err == nil {
			g.binding, g.retained = context, true
		}
	}
	return err
}

func (g *gpu) releaseContext() {
	g.contextMu.Lock()
	defer g.contextMu.Unlock()
	if g.retained {
		g.retained = false
		g.engine.cleanUp([]native.Op{{Func: native.ContextRelease, Args: native.Args{g.Handle}}})
	}
}

// op returns a call that runs on a thread bound to g.
func (g *gpu) op(f native.Func, args ...uint64) native.Op {
	op := native.Op{Func: f, Device: g.binding}
	copy(op.Args[:], args)
	return op
}

func (g *gpu) call(f native.Func, args ...uint64) (uint64, *backend.Error) {
	return g.engine.lib.Call(g.op(f, args...), nil)
}

// cleanUp runs ops whose failure nobody waits to hear of.
func (e *Engine) cleanUp(ops []native.Op) {
	if len(ops) == 0 {
		return
	}
	e.lib.RunAll(ops)
	for i := range ops {
		if err := e.lib.Failure(&ops[i]); err != nil {
			e.log.Warn("could not release a resource", "error", err.Detail)
		}
	}
}

// resource is something that is released when its owner and all queued work are done with it.
type resource struct {
	uses    int // by unfinished parts
	holds   int // by anything else
	dropped bool
	release func() // runs under the lock
}

func (r *resource) drop() {
	r.dropped = true
	r.settle()
}

func (r *resource) unhold() {
	r.holds--
	r.settle()
}

func (r *resource) settle() {
	if release := r.release; r.dropped && r.uses == 0 && r.holds == 0 && release != nil {
		r.release = nil
		release()
	}
}

// discard queues the op that frees something.
func (g *gpu) discard(f native.Func, handle uint64) {
	list := &g.engine.garbage
	if f == native.StreamDestroy || f == native.EventDestroy {
		list = &g.garbage
	}
	*list = append(*list, g.op(f, handle))
	g.pokeForGarbage()
}

func (g *gpu) hasGarbage() bool {
	return len(g.garbage) > 0 && len(g.unfinished) == 0 || len(g.engine.garbage) > 0 && g.engine.unfinished == 0
}

func (g *gpu) pokeForGarbage() {
	if !g.hasGarbage() {
		return
	}
	for _, w := range g.engine.workers {
		if w.gpu == g {
			w.poke()
		}
	}
}

// sweep frees the garbage that would wait for no work, or if forced all of it.
func (g *gpu) sweep(forced bool) {
	e := g.engine
	g.sweepMu.Lock()
	defer g.sweepMu.Unlock()
	var ops []native.Op
	e.mu.Lock()
	if forced || len(g.unfinished) == 0 {
		ops, g.garbage = g.garbage, nil
	}
	if len(e.garbage) > 0 && e.unfinished == 0 {
		e.freeing++
		defer e.resumeIssuing()
	}
	if forced || e.unfinished == 0 {
		ops, e.garbage = append(ops, e.garbage...), nil
	}
	e.mu.Unlock()
	e.cleanUp(ops)
}

func (e *Engine) resumeIssuing() {
	e.mu.Lock()
	defer e.unlock()
	e.freeing--
	for _, w := range e.workers {
		if len(w.ready) > 0 {
			w.poke()
		}
	}
}

// allocate runs an allocator. If memory is short, it frees what was put off and tries again.
func (g *gpu) allocate(f native.Func, size int) (uint64, *backend.Error) {
	address, err := g.call(f, uint64(size), native.PinnedEverywhere)
	if err == nil {
		return address, nil
	}
	e := g.engine
	e.mu.Lock()
	g.emptyPools()
	e.mu.Unlock()
	g.sweep(size < hopeless)
	e.awaitFor(closingGrace, func() bool { return e.freeing == 0 }) // another device's worker may have g's garbage
	return g.call(f, uint64(size), native.PinnedEverywhere)
}

// hopeless is a size that freeing makes no room for.
const hopeless = min(1<<44, 1<<(strconv.IntSize-1)-1)

// The kinds of event.
const (
	untimed = iota
	timed
)

// idleEvent returns an event from the pool, or 0. The lock is held.
func (g *gpu) idleEvent(kind int) (event uint64) {
	if idle := g.events[kind]; len(idle) > 0 {
		event, g.events[kind] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	return event
}

func (g *gpu) createEvent(kind int) (uint64, *backend.Error) {
	return g.call(native.EventCreate, [...]uint64{untimed: native.EventUntimed, timed: 0}[kind])
}

// marker is an event that goes back to the pool when it is released.
type marker struct {
	resource
	event uint64
}

func (g *gpu) newMarker(kind int) (*marker, *backend.Error) {
	g.engine.mu.Lock()
	m := &marker{event: g.idleEvent(kind)}
	g.engine.mu.Unlock()
	if m.event == 0 {
		var err *backend.Error
		if m.event, err = g.createEvent(kind); err != nil {
			return nil, err
		}
	}
	m.release = func() { g.events[kind] = append(g.events[kind], m.event) }
	return m, nil
}

// retire frees all that g keeps for reuse, unless it still has a worker.
func (g *gpu) retire() {
	e := g.engine
	g.pollMu.Lock()
	defer g.pollMu.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if g.workers > 0 {
		return
	}
	g.emptyPools()
	for kind, idle := range g.events {
		for _, event := range idle {
			g.discard(native.EventDestroy, event)
		}
		g.events[kind] = nil
	}
}
