package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// session is a call on a communicator that is no launch, such as Split. It takes its
// place among the launches, and runs on a thread of its own, since the library may block
// in it or keep its job in the thread's storage.
type session struct {
	name string
	site backend.Site
	need need
	// drain makes it wait until the communicator's earlier launches are done.
	drain bool
	// local is set if it involves no other rank.
	local bool
	// settle, if set, runs last, when the library is done with the call in any case.
	settle func()

	conn      *conn
	task      task
	earlier   *part
	stops     int32 // the communicator's, when the session began
	abandoned bool
	err       *backend.Error
}

// queue starts a session. The lock is held.
func (s *session) queue(c *conn, body func(*session) *backend.Error) *backend.Error {
	if err := c.refusal(s.need); err != nil {
		return err
	}
	s.conn, s.earlier = c, c.last
	s.task.run = func() { s.run(body) }
	s.task.enter(&c.family.lane)
	if !s.local {
		c.meetings++
	}
	c.device.worker.users++
	c.gpu.engine.queue(&s.task)
	return nil
}

// meet runs a session that waits for other ranks. If ctx ends first, it revokes c.
func (c *conn) meet(ctx context.Context, s *session, body func(*session) *backend.Error) error {
	e := c.gpu.engine
	e.mu.Lock()
	err := c.refusal(s.need)
	queued := err == nil && ctx.Err() == nil
	if queued {
		err = s.queue(c, body)
	}
	e.mu.Unlock()
	if err != nil {
		return at(err, s.name, c.rank, s.site)
	}
	if !queued || !e.await(ctx, func() bool { return s.task.issued }) {
		c.gpu.poll()
	}
	e.mu.Lock()
	if s.abandoned = !s.task.issued; s.abandoned {
		err = expired(ctx, s.name)
		c.interrupt(err)
	} else {
		err = s.err
	}
	c.failureKnown = c.failureKnown || err != nil && c.err != nil
	e.unlock()
	if queued && s.abandoned {
		e.awaitFor(grace, func() bool { return s.task.issued })
	}
	return at(c.named(err), s.name, c.rank, s.site)
}

// ask runs a session that involves no other rank.
func (c *conn) ask(s *session, body func(*session) *backend.Error) error {
	s.local = true
	return c.meet(context.Background(), s, body)
}

// tell runs a session that involves no other rank. Behind work that may wait for one it is
// only queued, and its failure goes to the log.
func (c *conn) tell(s *session, body func(*session) *backend.Error) error {
	e := c.gpu.engine
	c.gpu.poll()
	e.mu.Lock()
	if c.family.lane.last == nil && !c.stopping && (!s.drain || c.unfinished == 0) {
		e.mu.Unlock()
		return c.ask(s, body)
	}
	defer e.mu.Unlock()
	s.local = true
	return at(s.queue(c, func(s *session) *backend.Error {
		if err := body(s); err != nil {
			e.log.Warn(s.name+" failed", "comm", c.name, "rank", c.rank, "error", err.Detail)
		}
		return nil
	}), s.name, c.rank, s.site)
}

func (s *session) run(body func(*session) *backend.Error) {
	c, e := s.conn, s.conn.gpu.engine
	c.gpu.ownThread()
	err := s.begin()
	if err == nil {
		err = body(s)
		c.update(func() { c.inSession = false })
		c.turn.Unlock()
		if s.interrupted() { // the stopper ends the call's job, which may live in this thread
			e.await(context.Background(), func() bool { return !c.stopping })
		}
	}
	if s.settle != nil {
		s.settle()
	}
	c.update(func() {
		if s.err = err; !s.local {
			c.meetings--
		}
		c.device.worker.dismiss()
	})
}

// begin waits until the session can run, and takes the communicator's turn.
func (s *session) begin() (err *backend.Error) {
	c, e := s.conn, s.conn.gpu.engine
	for {
		e.await(context.Background(), func() bool {
			s.stops = c.stops.Load()
			if err = c.refusal(s.need); err == nil && s.abandoned {
				err = problem(backend.ErrAborted, "its context ended")
			}
			return err != nil || !c.stopping && (!s.drain || s.earlier == nil || s.earlier.done)
		})
		if err != nil {
			return err
		}
		if !c.takeTurn(s.stops) {
			continue
		}
		e.mu.Lock()
		c.inSession = !s.abandoned && !s.interrupted()
		began := c.inSession
		e.mu.Unlock()
		if began {
			return nil
		}
		c.turn.Unlock()
	}
}

func (s *session) interrupted() bool { return s.conn.stops.Load() != s.stops }

// await makes a call, and waits until the communicator is done with it.
func (s *session) await(op native.Op, data native.Data) *backend.Error {
	c := s.conn
	_, refusal := c.gpu.engine.lib.Call(op, data)
	if refusal != nil && !s.interrupted() {
		if busy, err := c.gpu.state(c.comm); !busy && err == nil && (refusal.Is(backend.ErrInvalidArgument) ||
			refusal.Is(backend.ErrInvalidUsage) || refusal.Is(errors.ErrUnsupported)) {
			return refusal // and the communicator is none the worse
		}
		return s.fail(refusal)
	}
	c.inProgress.Store(!c.blocking)
	err := s.poll(c.comm)
	if err == nil {
		c.inProgress.Store(false)
	}
	return err
}

// poll waits until a communicator, the session's or a new one, is not busy.
func (s *session) poll(comm uint64) *backend.Error {
	c := s.conn
	for p := new(patience); !s.interrupted(); p.wait() {
		switch busy, err := c.gpu.state(comm); {
		case err != nil:
			return s.fail(err)
		case !busy:
			c.gpu.joinJob(comm)
			return nil
		}
	}
	err := problem(backend.ErrAborted, "the communicator was closed")
	c.update(func() { err = cmp.Or(c.err, err) })
	return err
}

func (s *session) fail(err *backend.Error) *backend.Error {
	s.conn.update(func() { s.conn.interrupt(err) })
	return err
}
