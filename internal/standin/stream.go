//go:build standin && cgo && linux

package standin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/capi"
)

// patience is how long work is held back if nobody asks about it.
const patience = time.Millisecond

// gate holds work back until the host first asks whether it is done, so that a caller
// which does not wait for its work always sees that.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while nothing is held
	timer  *time.Timer
}

// hold returns a channel that is closed at the next open, which comes within patience.
func (g *gate) hold() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened, g.timer = make(chan struct{}), time.AfterFunc(patience, g.open)
	}
	return g.opened
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		g.timer.Stop()
		close(g.opened)
		g.opened = nil
	}
}

// stream is a CUstream or hipStream_t. Like them it reports no failure of NCCL's work.
type stream struct {
	device *device
	queue  *coll.Stream

	mu     sync.Mutex
	heldBy <-chan struct{} // the latest gate in the queue
	tail   *coll.Event
	stale  bool // work was queued after tail
}

func newStream(d *device) (*stream, error) {
	queue, err := d.NewStream()
	if err != nil {
		return nil, err
	}
	tail, err := d.NewEvent()
	return &stream{device: d, queue: queue, tail: tail}, err
}

// add queues work behind the device's gate.
func (s *stream) add(queue func(context.Context) error) error {
	return cmp.Or(s.holdBack(), queue(context.Background()), s.grew())
}

func (s *stream) holdBack() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	opened := s.device.gate.hold()
	if opened == s.heldBy {
		return nil
	}
	s.heldBy = opened
	return s.pause(func() { <-opened })
}

// pause queues a wait.
func (s *stream) pause(wait func()) error {
	return s.queue.Launch(context.Background(), coll.Kernel{Go: func(context.Context, *coll.KernelMemory) error {
		wait()
		return nil
	}})
}

// grew notes that work was queued, and returns nil.
func (s *stream) grew() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale = true
	return nil
}

// end returns an event after the work queued so far.
func (s *stream) end() (*coll.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stale {
		return s.tail, nil
	}
	s.stale = false
	return s.tail, s.queue.Record(context.Background(), s.tail)
}

// query is the result of asking whether an event is reached.
func query(d *device, e *coll.Event) error {
	defer d.gate.open()
	if done, _ := e.Done(); !done {
		return errNotReady
	}
	return nil
}

func await(d *device, e *coll.Event) {
	d.gate.open()
	_ = e.Sync(context.Background())
}

// synchronize waits for the work of all of a device's streams.
func (rt *deviceRuntime) synchronize(d *device) error {
	rt.mu.Lock()
	streams := slices.Clone(d.draining)
	for _, s := range rt.byQueue {
		if s.device == d {
			streams = append(streams, s)
		}
	}
	rt.mu.Unlock()
	for _, s := range streams {
		end, err := s.end()
		if err != nil {
			return err
		}
		await(d, end)
	}
	return nil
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
	_, err = s.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, c.Args[0])
	delete(c.byQueue, s.queue)
	s.device.draining = slices.DeleteFunc(append(s.device.draining, s), func(s *stream) bool {
		done, _ := s.tail.Done()
		return done && s.tail.Close() == nil
	})
	return cmp.Or(err, s.queue.Close())
}

func (c deviceCall) queryStream() error { return c.atEnd(query) }

func (c deviceCall) syncStream() error {
	return c.atEnd(func(d *device, e *coll.Event) error {
		await(d, e)
		return nil
	})
}

func (c deviceCall) atEnd(use func(*device, *coll.Event) error) error {
	s, err := c.ownStream(0)
	if err != nil {
		return err
	}
	end, err := s.end()
	if err != nil {
		return err
	}
	return use(s.device, end)
}

// event is a CUevent or hipEvent_t.
type event struct {
	*coll.Event
	device *device
	timed  bool
}

func (c deviceCall) event(i int) (*event, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.events[c.Args[i]]; e != nil {
		return e, nil
	}
	return nil, misuse(invalidHandle, "%#x is no event, or one that was destroyed", c.Args[i])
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
	e, err := d.NewEvent()
	if err != nil {
		return err
	}
	handle := capi.NewHandle()
	c.mu.Lock()
	c.events[handle] = &event{e, d, c.Int(1)&untimed == 0}
	c.mu.Unlock()
	return capi.Store(c.Args[0], handle)
}

func (c deviceCall) destroyEvent() error {
	e, err := c.event(0)
	if err == nil {
		err = c.boundTo(c.thread, e.device.ordinal)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.events, c.Args[0])
	c.mu.Unlock()
	return e.Close()
}

func (c deviceCall) recordEvent() error { return c.link(1, 0, (*coll.Stream).Record) }

func (c deviceCall) waitEvent() error {
	if c.Int(2) != 0 {
		return misuse(invalidValue, "flags is %d, want 0", c.Int(2))
	}
	return c.link(0, 1, (*coll.Stream).Wait)
}

func (c deviceCall) link(streamAt, eventAt int, queue func(*coll.Stream, context.Context, *coll.Event) error) error {
	s, streamErr := c.ownStream(streamAt)
	e, eventErr := c.event(eventAt)
	if err := cmp.Or(streamErr, eventErr); err != nil {
		return err
	}
	return cmp.Or(queue(s.queue, context.Background(), e.Event), s.grew())
}

// queryEvent needs no bound thread, in either runtime.
func (c deviceCall) queryEvent() error {
	e, err := c.event(0)
	if err != nil {
		return err
	}
	return query(e.device, e.Event)
}

func (c deviceCall) syncEvent() error {
	e, err := c.event(0)
	if err == nil {
		await(e.device, e.Event)
	}
	return err
}

func (c deviceCall) elapsedTime() error {
	start, startErr := c.event(1)
	end, endErr := c.event(2)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	if !start.timed || !end.timed {
		return misuse(invalidHandle, "an event was made without timing")
	}
	if err := cmp.Or(c.boundTo(c.thread, end.device.ordinal), query(start.device, start.Event), query(end.device, end.Event)); err != nil {
		return err
	}
	elapsed, err := end.Since(start.Event)
	if err != nil {
		return misuse(invalidHandle, "%v", err)
	}
	return capi.Store(c.Args[0], float32(elapsed)/float32(time.Millisecond))
}
