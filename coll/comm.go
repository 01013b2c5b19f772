package coll

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/callsite"
)

// Comm is one rank's end of a communicator. Its methods are safe for concurrent
// use, but calls from several goroutines have no order, and ranks must agree on one.
type Comm struct {
	conn       backend.Conn
	device     *Device
	stream     *Stream
	rank, size int
	config     Config
	site       backend.Site
	batches    batchSlot

	ended     atomic.Pointer[problem] // why calls are refused
	leaveOnce sync.Once
}

// newComm takes over conn, and closes it on an error.
func newComm(call string, d *Device, conn backend.Conn, cfg Config, site backend.Site) (*Comm, error) {
	c := &Comm{conn: conn, device: d, rank: conn.Rank(), size: conn.Size(), config: cfg, site: site}
	var err error
	if c.stream, err = d.newStream(call, c, backend.StreamRequest{Owner: conn, Site: site}); err == nil && !d.comms.add(c) {
		err = d.check().in(call, c.rank)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(backend.Departure{Abort: true, Reason: "failed to start"}))
	}
	return c, nil
}

// Rank returns this rank's number, from 0.
func (c *Comm) Rank() int {
	if c == nil {
		return noRank
	}
	return c.rank
}

// Size returns the number of ranks.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Device returns the device that this rank runs on.
func (c *Comm) Device() *Device {
	if c == nil {
		return nil
	}
	return c.device
}

// Stream returns the communicator's own stream, on which Do runs. It is closed
// with the communicator.
func (c *Comm) Stream() *Stream {
	if c == nil {
		return nil
	}
	return c.stream
}

// Do runs the calls as one group, after the earlier work on the communicator's
// stream, and returns when they are done. It takes Host and device buffers.
//
// A group's calls are unordered, so none may read or write another's output. If ctx
// ends first, or has ended, the communicator is revoked and the error wraps ctx.Err().
//
//go:noinline
func (c *Comm) Do(ctx context.Context, calls ...Call) error {
	return c.launch(ctx, "Do", c.Stream(), calls, true, callsite.Caller())
}

// Enqueue queues the calls on s as one group and returns without waiting for
// them. It takes device buffers only. [Stream.Sync] reports their failure.
//
//go:noinline
func (c *Comm) Enqueue(ctx context.Context, s *Stream, calls ...Call) error {
	return c.launch(ctx, "Enqueue", s, calls, false, callsite.Caller())
}

// Barrier returns when every rank has called it. It is ordered like a Do.
//
//go:noinline
func (c *Comm) Barrier(ctx context.Context) error {
	return c.launch(ctx, "Barrier", c.Stream(), []Call{{kind: backend.Barrier}}, true, callsite.Caller())
}

func (c *Comm) launch(ctx context.Context, name string, s *Stream, calls []Call, wait bool, site backend.Site) error {
	if c == nil || ctx == nil {
		return c.ready(ctx, name)
	}
	b := c.batches.take(len(calls), wait, site)
	err := b.add(name, c, s, calls)
	if err == nil {
		err = b.submit(ctx, c.device.provider.Backend)
	}
	c.batches.put(b)
	return err
}

func (c *Comm) usable(call string) error {
	if c == nil {
		return badArgument("the communicator is nil").in(call, noRank)
	}
	return c.ended.Load().in(call, c.rank)
}

func (c *Comm) ready(ctx context.Context, call string) error {
	if p := checkContext(ctx); p != nil {
		return p.in(call, c.Rank())
	}
	return c.usable(call)
}

// NoColor is the color of a rank that takes part in a Split and joins nothing.
const NoColor = backend.NoColor

// Split makes a communicator of the ranks that give the same color, ordered by key
// and then by old rank. Every rank must call it, in order with its collectives.
//
// A color is 0 to 2^31-1, or NoColor, which gives nil and no error. A key fits in
// an int32. A nil cfg inherits this communicator's, except for its name.
//
//go:noinline
func (c *Comm) Split(ctx context.Context, color, key int, cfg *Config) (*Comm, error) {
	site := callsite.Caller()
	if err := c.ready(ctx, "Split"); err != nil {
		return nil, err
	}
	config, p := c.childConfig(cfg)
	switch {
	case color < NoColor || color > math.MaxInt32:
		p = badArgument("color %d is neither NoColor nor 0 to %d", color, math.MaxInt32)
	case key < math.MinInt32 || key > math.MaxInt32:
		p = badArgument("key %d does not fit in 32 bits", key)
	}
	if p != nil {
		return nil, p.in("Split", c.rank)
	}
	conn, err := c.conn.Split(ctx, backend.SplitRequest{Color: color, Key: key, Config: config, Site: site})
	if err != nil || conn == nil {
		return nil, err
	}
	return newComm("Split", c.device, conn, config, site)
}

// Finalize waits until this rank's queued calls are done and every other rank has
// finalized or left cleanly. After it, the communicator can only be closed.
//
//go:noinline
func (c *Comm) Finalize(ctx context.Context) error {
	site := callsite.Caller()
	if err := c.ready(ctx, "Finalize"); err != nil {
		return err
	}
	if err := c.conn.Finalize(ctx, site); err != nil {
		return err
	}
	c.ended.CompareAndSwap(nil, badUsage("the communicator was finalized at %v", backend.Site(site)))
	return nil
}

// Close leaves the communicator. Calls that still wait fail with ErrAborted, so Sync
// or Finalize first; other ranks' calls that need this one fail with ErrRemote.
// It waits for no peer, and is safe to repeat, from any goroutine and on nil.
func (c *Comm) Close() error {
	return c.leave(backend.Departure{Reason: "closed the communicator"})
}

// Abort is Close for a rank that gives up: it also stops calls that are running,
// and later calls and Err report ErrAborted.
func (c *Comm) Abort() error {
	return c.leave(backend.Departure{Abort: true, Reason: "aborted the communicator"})
}

var (
	commClosed  = badUsage("the communicator is closed")
	commAborted = &problem{ErrAborted, "the communicator was aborted"}
)

func (c *Comm) leave(how backend.Departure) (err error) {
	if c == nil {
		return nil
	}
	c.leaveOnce.Do(func() {
		why := commClosed
		if how.Abort {
			why = commAborted
		}
		c.ended.Store(why)
		err = errors.Join(c.conn.Close(how), c.stream.close(why))
		c.device.comms.remove(c)
	})
	return err
}

// Err returns what revoked or aborted the communicator, or nil. It does not block.
func (c *Comm) Err() error {
	if c == nil {
		return c.usable("Err")
	}
	if err := c.conn.Err(); err != nil {
		return err
	}
	if c.ended.Load() == commAborted {
		return commAborted.in("Err", c.rank)
	}
	return nil
}
