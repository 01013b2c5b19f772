package engine

import (
	"context"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// Suspend implements [backend.Suspender].
func (c *conn) Suspend(ctx context.Context, site backend.Site) error {
	return c.meet(ctx, &session{name: "Suspend", site: site, drain: true}, func(s *session) *backend.Error {
		err := s.await(c.op(native.CommSuspend, native.SuspendMemory), nil)
		c.update(func() { c.suspended = err == nil })
		return err
	})
}

// Resume implements [backend.Suspender].
func (c *conn) Resume(ctx context.Context, site backend.Site) error {
	return c.meet(ctx, &session{name: "Resume", site: site, need: needsSuspended}, func(s *session) *backend.Error {
		err := s.await(c.op(native.CommResume), nil)
		c.update(func() { c.suspended = err != nil })
		return err
	})
}

// MemStats implements [backend.Suspender].
func (c *conn) MemStats() (backend.MemStats, error) {
	var stats backend.MemStats
	err := c.ask(&session{name: "MemStats", need: needsHandle}, func(*session) *backend.Error {
		lib := c.gpu.engine.lib
		ops := []native.Op{
			c.op(native.CommMemStats, native.StatSuspendable), c.op(native.CommMemStats, native.StatPersistent),
			c.op(native.CommMemStats, native.StatSuspended),
		}
		if at := lib.Run(ops, nil); at < len(ops) {
			return lib.Failure(&ops[at])
		}
		stats = backend.MemStats{Suspendable: int(ops[0].Out), Persistent: int(ops[1].Out), Suspended: ops[2].Out != 0}
		return nil
	})
	return stats, err
}
