package engine

import (
	"context"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/internal/callkind"
)

// control is the arguments and the result of a call that changes a communicator.
// Such calls are sequenced like collectives.
type control struct {
	fields []diagnose.Field // that ranks must agree on

	split  backend.SplitRequest
	child  *Member
	window *Window
	guest  *guest      // of a Grow
	growID *backend.ID // of a ghost's Grow, if its process made it
}

// call issues a control call and waits for it.
func (m *Member) call(ctx context.Context, kind backend.Kind, site backend.Site, c *control) error {
	e := m.engine
	m.catchUp()
	e.mu.Lock()
	err := m.refusal(kind, site)
	if err == nil && ctx.Err() != nil {
		err = e.expireIdle(m, m.describe(kind, site), ctx.Err())
	}
	if err != nil {
		e.unlock()
		return withContext(ctx, err)
	}
	t := e.newMarker(m.device, site)
	t.ops = []op{{control: c}}
	t.ops[0].call.Kind = kind
	e.addMember(t, &t.ops[0], m)
	if kind == callkind.Suspend {
		for earlier := m.device.oldest; earlier != nil; earlier = earlier.newer {
			t.follow(earlier, deviceOrder)
		}
	}
	return e.commitAndWait(ctx, t)
}

// runControl carries out a collective that moves no data.
func (e *Engine) runControl(c *comm, kind backend.Kind, calls []*match.Call[*op]) {
	first := firstCall(calls).Owner.control
	for _, call := range calls {
		if first != nil && call != nil && !slices.Equal(call.Owner.control.fields, first.fields) {
			e.mismatch(calls)
			return
		}
	}
	var err *diagnose.Finding
	switch kind {
	case callkind.Split:
		e.split(c, calls)
	case callkind.Grow:
		err = e.seatPresentRanks(c, calls)
	case callkind.RegisterWindow:
		joinWindows(calls)
	case callkind.Suspend, callkind.Resume:
		c.setSuspended(kind == callkind.Suspend)
	}
	for _, call := range calls {
		switch {
		case call == nil:
		case err != nil:
			snapshot := call.Owner.snapshot()
			e.settle(call.Owner, err.For(&snapshot))
		default:
			e.settle(call.Owner, nil)
		}
	}
}

// Finalize implements backend.Conn.
func (m *Member) Finalize(ctx context.Context, site backend.Site) error {
	return m.call(ctx, callkind.Finalize, site, new(control))
}
