package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/match"
)

// control is the arguments and the result of a call that changes a communicator.
// Such calls are sequenced like collectives.
type control struct {
	split backend.SplitRequest
	child *Member
}

// call issues a control call and waits for it.
func (m *Member) call(ctx context.Context, kind backend.Kind, site backend.Site, c *control) error {
	e := m.engine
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
	return e.commitAndWait(ctx, t)
}

// runControl carries out a collective that moves no data.
func (e *Engine) runControl(c *comm, kind backend.Kind, calls []*match.Call[*op]) {
	if kind == backend.Split {
		e.split(c, calls)
	}
	for _, call := range calls {
		if call != nil {
			e.settle(call.Owner, nil)
		}
	}
}

// Finalize implements backend.Conn.
func (m *Member) Finalize(ctx context.Context, site backend.Site) error {
	return m.call(ctx, backend.Finalize, site, new(control))
}

// Split implements backend.Conn.
func (m *Member) Split(ctx context.Context, req backend.SplitRequest) (backend.Conn, error) {
	c := &control{split: req}
	if err := m.call(ctx, backend.Split, req.Site, c); err != nil || c.child == nil {
		return nil, err
	}
	return c.child, nil
}

func (e *Engine) split(parent *comm, calls []*match.Call[*op]) {
	var ops []*op
	for _, call := range calls {
		if call.Owner.control.split.Color != backend.NoColor {
			ops = append(ops, call.Owner)
		}
	}
	slices.SortStableFunc(ops, func(a, b *op) int {
		x, y := &a.control.split, &b.control.split
		return cmp.Or(cmp.Compare(x.Color, y.Color), cmp.Compare(x.Key, y.Key))
	})
	name := parent.childName("split")
	for len(ops) > 0 {
		color := ops[0].control.split.Color
		var seats []seat
		for _, o := range ops {
			if o.control.split.Color != color {
				break
			}
			seats = append(seats, o.member.childSeat(o.control.split.Config, o.member.config.SplitShare))
		}
		for rank, child := range e.newComm(fmt.Sprintf("%s:%d", name, color), seats).members {
			ops[rank].control.child = child
		}
		ops = ops[len(seats):]
	}
}

// childSeat returns m's seat in a communicator made from its own.
func (m *Member) childSeat(config backend.Config, share *bool) seat {
	s := seat{device: m.device, config: config}
	if valueOr(share, false) {
		s.chain = m.chain
	}
	return s
}
