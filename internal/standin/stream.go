//go:build standin && cgo && linux

package standin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/capi"
)

// stream is a CUstream or hipStream_t.
type stream struct {
	device *device
	queue  *coll.Stream

	tailMu sync.Mutex
	tail   *event
	stale  atomic.Bool // work was queued after tail
}

func newStream(d *device) (*stream, error) {
	queue, err := d.NewStream()
	if err != nil {
		return nil, err
	}
	tail, err := newEvent(d)
	return &stream{device: d, queue: queue, tail: tail}, err
}

// later puts work in a device's backlog. What the simulator then refuses, such as a race, is a violation.
func (c deviceCall) later(d *device, work func(context.Context) error) (ticket int) {
	function, violation := c.function, c.violation
	return d.backlog.add(func() {
		if err := work(context.Background()); err != nil {
			violation(function, err)
		}
	})
}

// add is later for work on a stream. It cannot fail.
func (c deviceCall) add(s *stream, work func(context.Context) error) error {
	c.later(s.device, work)
	s.stale.Store(true)
	return nil
}

// end returns an event after the work queued on s so far.
func (c deviceCall) end(s *stream) *event {
	s.tailMu.Lock()
	defer s.tailMu.Unlock()
	if s.stale.Swap(false) {
		c.record(s.tail, s)
	}
	return s.tail
}

// synchronize waits for the work of all of a device's streams.
func (c deviceCall) synchronize(d *device) {
	c.mu.Lock()
	ends := slices.Clone(d.draining)
	for _, s := range c.byQueue {
		if s.device == d {
			ends = append(ends, c.end(s))
		}
	}
	c.mu.Unlock()
	for _, end := range ends {
		_ = c.await(end) // it cannot fail
	}
}

// stream returns one of d's streams. The NULL stream is an ordinary one here, so work
// that relies on its implicit order is a race.
func (rt *deviceRuntime) stream(d *device, handle uintptr) (s *stream, err error) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch s = rt.streams[handle]; {
	case handle == 0 && d.legacy == nil:
		if d.legacy, err = newStream(d); err == nil {
			rt.byQueue[d.legacy.queue] = d.legacy
		}
		return d.legacy, err
	case handle == 0:
		return d.legacy, nil
	case s == nil:
		return nil, misuse(invalidHandle, "%#x is no stream, or one that was destroyed", handle)
	case s.device != d:
		return nil, misuse(invalidContext, "the stream is device %d's, and the thread or communicator is on device %d", s.device.ordinal, d.ordinal)
	}
	return s, nil
}

// ownStream returns the stream that is argument i, which must be on the thread's device.
func (c deviceCall) ownStream(i int) (*stream, error) {
	d, err := c.current(c.thread)
	if err != nil {
		return nil, err
	}
	return c.stream(d, c.Args[i])
}

func (c deviceCall) createStream() error {
	const nonblocking = 1
	d, err := c.current(c.thread)
	switch {
	case err != nil:
		return err
	case c.Int(1) != nonblocking:
		return misuse(invalidValue, "flags is %d, and without 1 the stream waits for the NULL stream", c.Int(1))
	}
	s, err := newStream(d)
	if err != nil {
		return err
	}
	handle := capi.NewHandle()
	c.mu.Lock()
	c.streams[handle], c.byQueue[s.queue] = s, s
	c.mu.Unlock()
	return capi.Store(c.Args[0], handle)
}

func (c deviceCall) destroyStream() error {
	s, err := c.ownStream(0)
	switch {
	case err != nil:
		return err
	case c.Args[0] == 0:
		return misuse(invalidHandle, "the stream is NULL")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, c.Args[0])
	delete(c.byQueue, s.queue)
	d := s.device
	d.draining = append(d.draining, c.end(s))
	d.backlog.flush()
	d.draining = slices.DeleteFunc(d.draining, func(end *event) bool {
		done, _ := end.mark.Done()
		return done && end.mark.Close() == nil
	})
	return s.queue.Close()
}

func (c deviceCall) queryStream() error { return c.atEnd(c.query) }
func (c deviceCall) syncStream() error  { return c.atEnd(c.await) }

func (c deviceCall) atEnd(use func(*event) error) error {
	s, err := c.ownStream(0)
	if err != nil {
		return err
	}
	return use(c.end(s))
}
