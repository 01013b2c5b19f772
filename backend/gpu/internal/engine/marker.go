package engine

import (
	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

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
