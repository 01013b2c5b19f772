//go:build standin && cgo && linux

package standin

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/capi"
)

// event is a CUevent or hipEvent_t. Like them it reports no failure of NCCL's work.
type event struct {
	mark   *coll.Event
	device *device
	timed  bool
	ticket atomic.Int64 // of its latest record
	passed atomic.Int64 // the latest ticket that await has seen reached
}

func newEvent(d *device) (*event, error) {
	mark, err := d.NewEvent()
	return &event{mark: mark, device: d}, err
}

func (c deviceCall) record(e *event, s *stream) {
	e.ticket.Store(int64(c.later(s.device, func(ctx context.Context) error { return s.queue.Record(ctx, e.mark) })))
}

// query never finds an event done the first time after its record.
func (rt *deviceRuntime) query(e *event) error {
	ticket := int(e.ticket.Load())
	if ticket > e.device.backlog.flush() {
		return errNotReady
	}
	if done, failure := e.mark.Done(); !done || failure != nil && rt.spinning(e.device) != nil {
		return errNotReady
	}
	return nil
}

func (rt *deviceRuntime) await(e *event) error {
	ticket := e.ticket.Load()
	if e.passed.Load() == ticket {
		return nil
	}
	defer e.passed.Store(ticket)
	e.device.backlog.flush()
	if failure := e.mark.Sync(context.Background()); failure != nil {
		for c := rt.spinning(e.device); c != nil; c = rt.spinning(e.device) {
			<-c.Stopped()
		}
	}
	return nil
}

// spinning returns a communicator on d whose work has failed in the simulator, or nil.
// On hardware that work spins until its own rank stops it.
func (rt *deviceRuntime) spinning(d *device) *capi.Comm {
	rt.mu.Lock()
	comms := slices.Clone(d.comms)
	rt.mu.Unlock()
	for _, c := range comms {
		if c.Err() != nil {
			return c
		}
	}
	return nil
}

func (c deviceCall) event(i int) (*event, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.events[c.Args[i]]; e != nil {
		return e, nil
	}
	return nil, misuse(invalidHandle, "%#x is no event, or one that was destroyed", c.Args[i])
}

// ownEvent returns the event that is argument i, which must be on the thread's device.
func (c deviceCall) ownEvent(i int) (*event, error) {
	e, err := c.event(i)
	if err != nil {
		return nil, err
	}
	return e, c.boundTo(c.thread, e.device.ordinal)
}

func (c deviceCall) createEvent() error {
	const blockingSync, untimed = 1, 2
	d, err := c.current(c.thread)
	switch {
	case err != nil:
		return err
	case c.Int(1)&^(blockingSync|untimed) != 0:
		return misuse(invalidValue, "the stand-in has no flags %#x", c.Int(1))
	}
	e, err := newEvent(d)
	if err != nil {
		return err
	}
	e.timed = c.Int(1)&untimed == 0
	handle := capi.NewHandle()
	c.mu.Lock()
	c.events[handle] = e
	c.mu.Unlock()
	return capi.Store(c.Args[0], handle)
}

func (c deviceCall) destroyEvent() error {
	e, err := c.ownEvent(0)
	if err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.events, c.Args[0])
	c.mu.Unlock()
	e.device.backlog.flush()
	return e.mark.Close()
}

func (c deviceCall) recordEvent() error {
	e, eventErr := c.ownEvent(0)
	s, streamErr := c.ownStream(1)
	if err := cmp.Or(eventErr, streamErr); err != nil {
		return err
	}
	c.record(e, s)
	s.stale.Store(true)
	return nil
}

func (c deviceCall) waitEvent() error {
	s, streamErr := c.ownStream(0)
	e, eventErr := c.event(1)
	switch err := cmp.Or(streamErr, eventErr); {
	case err != nil:
		return err
	case c.Int(2) != 0:
		return misuse(invalidValue, "flags is %d, want 0", c.Int(2))
	case e.device != s.device: // two backlogs have no order, and the wait is for the latest record
		e.device.backlog.flush()
		defer s.device.backlog.flush()
	}
	return c.add(s, func(ctx context.Context) error { return s.queue.Wait(ctx, e.mark) })
}

// queryEvent and syncEvent need no bound thread, in either runtime.
func (c deviceCall) queryEvent() error { return c.onEvent(c.query) }
func (c deviceCall) syncEvent() error  { return c.onEvent(c.await) }

func (c deviceCall) onEvent(use func(*event) error) error {
	e, err := c.event(0)
	if err != nil {
		return err
	}
	return use(e)
}

func (c deviceCall) elapsedTime() error {
	start, startErr := c.ownEvent(1)
	end, endErr := c.ownEvent(2)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	if !start.timed || !end.timed {
		return misuse(invalidHandle, "an event was made without timing")
	}
	if err := cmp.Or(c.query(start), c.query(end)); err != nil {
		return err
	}
	elapsed, err := end.mark.Since(start.mark)
	if err != nil {
		return misuse(invalidHandle, "%v", err)
	}
	return capi.Store(c.Args[0], float32(elapsed)/float32(time.Millisecond))
}
