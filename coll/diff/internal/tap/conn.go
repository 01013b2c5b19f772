package tap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/goccl/goccl/backend"
)

// meeting is what the ranks that make a communicator have in common.
type meeting struct {
	id      backend.ID
	parent  *communicator
	purpose string
}

const growing = "grow"

// communicator is the ranks of one communicator that use the wrapper.
type communicator struct {
	number      int // from 1, in the order of their making
	local, open int
	chains      []*chain
	pending     map[callKey]*pending
}

// seat is a rank's place at a meeting. A rank takes it before it asks the backend,
// so when the backend answers any rank, the communicator has all that are local.
type seat struct {
	tap  *Backend
	at   meeting
	comm *communicator
}

func (b *Backend) enter(at meeting) seat {
	b.mu.Lock()
	defer b.mu.Unlock()
	comm := b.meetings[at]
	if comm == nil {
		comm = &communicator{pending: make(map[callKey]*pending)}
		b.meetings[at] = comm
	}
	comm.local++
	comm.open++
	return seat{b, at, comm}
}

func (s seat) leave() {
	s.tap.mu.Lock()
	defer s.tap.mu.Unlock()
	if s.comm.local--; s.comm.local == 0 && s.tap.meetings[s.at] == s.comm {
		delete(s.tap.meetings, s.at)
	}
	s.tap.release(s.comm)
}

func (s seat) take(inner backend.Conn, config backend.Config, order *chain) backend.Conn {
	b := s.tap
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.comm.number == 0 {
		b.named++
		s.comm.number, b.live[s.comm] = b.named, struct{}{}
		delete(b.meetings, s.at)
	}
	order.users++
	s.comm.chains = append(s.comm.chains, order)
	return &conn{Conn: inner, tap: b, comm: s.comm, chain: order, config: config, issued: make(map[lane]int)}
}

// release notes that one rank has gone. The caller holds the mutex.
func (b *Backend) release(comm *communicator) {
	if comm.open--; comm.open == 0 {
		b.abandon(comm)
		delete(b.live, comm)
		maps.DeleteFunc(b.growing, func(_ backend.ID, parent *communicator) bool { return parent == comm })
	}
}

// conn has every optional interface; package coll uses only those that Info declares.
type conn struct {
	backend.Conn
	tap    *Backend
	comm   *communicator
	chain  *chain
	config backend.Config

	issued   map[lane]int
	splits   int
	busy     int // launches in progress
	overlaps int // times that a launch began during another
	broken   bool
}

func (c *conn) child(at meeting, config backend.Config, share *bool, create func() (backend.Conn, error)) (backend.Conn, error) {
	at.parent = c.comm
	s := c.tap.enter(at)
	inner, err := create()
	if inner == nil || err != nil {
		s.leave()
		return nil, err
	}
	if share != nil && *share {
		return s.take(inner, config, c.chain), nil
	}
	return s.take(inner, config, &chain{tap: c.tap, device: c.chain.device}), nil
}

// settled follows a call that has waited for the rank's earlier ones. The program may
// now free or change their buffers, so their copies must be over too.
func (c *conn) settled(ctx context.Context, err error) error {
	if err == nil {
		c.chain.await(ctx)
	}
	return err
}

func (c *conn) Split(ctx context.Context, req backend.SplitRequest) (backend.Conn, error) {
	c.tap.mu.Lock()
	at := meeting{purpose: fmt.Sprint("split ", c.splits, req.Color)}
	c.tap.mu.Unlock()
	child, err := c.child(at, req.Config, c.config.SplitShare, func() (backend.Conn, error) { return c.Conn.Split(ctx, req) })
	if err == nil {
		c.tap.mu.Lock()
		c.splits++
		c.tap.mu.Unlock()
	}
	return child, c.settled(ctx, err)
}

func (c *conn) Finalize(ctx context.Context, site backend.Site) error {
	return c.settled(ctx, c.Conn.Finalize(ctx, site))
}

func (c *conn) Close(how backend.Departure) error {
	c.chain.collect()
	c.tap.mu.Lock()
	c.broken = true
	c.tap.mu.Unlock()
	err := c.Conn.Close(how)
	c.chain.leave()
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	c.tap.release(c.comm)
	return err
}

// with calls an optional interface of the inner connection.
func with[I, T any](c *conn, call func(I) (T, error)) (result T, err error) {
	if inner, ok := c.Conn.(I); ok {
		return call(inner)
	}
	return result, fmt.Errorf("the backend's connections lack a method that it declares: %w", errors.ErrUnsupported)
}

func do[I any](c *conn, call func(I) error) error {
	_, err := with(c, func(inner I) (any, error) { return nil, call(inner) })
	return err
}

func (c *conn) Shrink(ctx context.Context, req backend.ShrinkRequest) (backend.Conn, error) {
	share := c.config.ShrinkShare
	if req.Abort {
		share = nil
	}
	child, err := c.child(meeting{purpose: fmt.Sprint("shrink ", req.Exclude)}, req.Config, share, func() (backend.Conn, error) {
		return with(c, func(r backend.Resizer) (backend.Conn, error) { return r.Shrink(ctx, req) })
	})
	return child, c.settled(ctx, err)
}

func (c *conn) NewGrowID() (backend.ID, error) {
	id, err := with(c, backend.Resizer.NewGrowID)
	if err == nil {
		c.tap.mu.Lock()
		defer c.tap.mu.Unlock()
		c.tap.growing[id] = c.comm
	}
	return id, err
}

func (c *conn) Grow(ctx context.Context, req backend.GrowRequest) (backend.Conn, error) {
	child, err := c.child(meeting{purpose: growing}, req.Config, nil, func() (backend.Conn, error) {
		return with(c, func(r backend.Resizer) (backend.Conn, error) { return r.Grow(ctx, req) })
	})
	return child, c.settled(ctx, err)
}

func (c *conn) Revoke() error {
	c.chain.collect()
	return do(c, backend.Revoker.Revoke)
}

func (c *conn) Suspend(ctx context.Context, site backend.Site) error {
	return c.settled(ctx, do(c, func(s backend.Suspender) error { return s.Suspend(ctx, site) }))
}

func (c *conn) Resume(ctx context.Context, site backend.Site) error {
	return do(c, func(s backend.Suspender) error { return s.Resume(ctx, site) })
}

func (c *conn) MemStats() (backend.MemStats, error) { return with(c, backend.Suspender.MemStats) }

func (c *conn) RegisterWindow(ctx context.Context, req backend.WindowRequest) (backend.Window, error) {
	w, err := with(c, func(m backend.WindowMaker) (backend.Window, error) { return m.RegisterWindow(ctx, req) })
	return w, c.settled(ctx, err)
}

func (c *conn) Estimate(l *backend.Launch) (time.Duration, error) {
	return with(c, func(e backend.Estimator) (time.Duration, error) { return e.Estimate(unwrap(l)) })
}

func (c *conn) Register(buf backend.Buffer) (backend.Registration, error) {
	if registrar, ok := c.Conn.(backend.Registrar); ok {
		return registrar.Register(buf)
	}
	return unregistered{}, nil
}

type unregistered struct{}

func (unregistered) Deregister() error { return nil }
