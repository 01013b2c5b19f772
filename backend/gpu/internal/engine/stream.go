package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
	"github.com/goccl/goccl/internal/callkind"
)

// stream is a CUDA or HIP stream.
type stream struct {
	resource
	device   *device
	handle   uint64
	borrowed bool

	// exposed is set once another library may queue work on the stream. From then on a
	// launch returns only when it is issued, or that work could overtake it.
	exposed bool
	// lent is set while a GPU kernel's function has the handle.
	lent     bool
	lane     lane
	last     *part
	flying   []*part // issued and unfinished, oldest first; only those that it leads
	failures []failure
	// workspace is the pinned block of its latest Go kernel, which may have been released since.
	workspace *block
}

// failure is an error that no Sync has reported yet.
type failure struct {
	seq  uint64
	err  error
	conn *conn // whose revocation caused it, or nil
}

// maxFailures bounds a stream's list. Sync reports only the first that it covers.
const maxFailures = 64

// NewStream implements [backend.Device].
func (d *device) NewStream(req backend.StreamRequest) (backend.Stream, error) {
	if err := d.enter(); err != nil {
		return nil, at(err, "NewStream", noRank, req.Site)
	}
	defer d.leave()
	handle, err := d.gpu.call(native.StreamCreate, native.StreamNonBlocking)
	if err != nil {
		return nil, at(err, "NewStream", noRank, req.Site)
	}
	s := &stream{device: d, handle: handle}
	s.release = func() {
		d.gpu.discard(native.StreamDestroy, handle)
		s.forget()
	}
	return d.adopt(s, "NewStream")
}

// BorrowStream implements [backend.Device].
func (d *device) BorrowStream(handle uintptr) (backend.Stream, error) {
	const call = "BorrowStream"
	if handle == native.StreamPerThread {
		err := problem(backend.ErrInvalidArgument, "the per-thread default stream cannot be used from the backend's threads")
		return nil, at(err, call, noRank, backend.Site{})
	}
	if err := d.enter(); err != nil {
		return nil, at(err, call, noRank, backend.Site{})
	}
	defer d.leave()
	own, err := d.gpu.streamOf(uint64(handle))
	switch {
	case err != nil:
		return nil, at(err, call, noRank, backend.Site{})
	case own != nil:
		return own, nil
	}
	return d.adopt(&stream{device: d, handle: uint64(handle), borrowed: true, exposed: true}, call)
}

// streamOf returns the backend's own stream with the given handle, if there is one.
func (g *gpu) streamOf(handle uint64) (*stream, *backend.Error) {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	for d := range g.engine.devices {
		for s := range d.streams {
			switch {
			case s.handle != handle || s.borrowed || s.dropped:
			case d.gpu != g:
				return nil, problem(backend.ErrInvalidArgument, "stream %#x is on device %d, not on device %d", handle, d.gpu.Ordinal, g.Ordinal)
			default:
				return s, nil
			}
		}
	}
	return nil, nil
}

func (d *device) adopt(s *stream, call string) (backend.Stream, error) {
	d.gpu.engine.mu.Lock()
	defer d.gpu.engine.mu.Unlock()
	if err := d.refusal(); err != nil {
		s.drop()
		return nil, at(err, call, noRank, backend.Site{})
	}
	if !s.borrowed {
		d.streams[s] = struct{}{}
	}
	return s, nil
}

// forget takes a stream off its device's list, if Device.Sync has no more to do with it.
func (s *stream) forget() {
	if (s.dropped || s.borrowed) && s.uses == 0 && len(s.failures) == 0 {
		delete(s.device.streams, s)
	}
}

// Handle implements [backend.Stream]. It waits until the earlier launches are issued.
func (s *stream) Handle() uintptr {
	e := s.device.gpu.engine
	e.mu.Lock()
	s.exposed = true
	last := s.lane.last
	e.mu.Unlock()
	e.await(s.device.lifetime, func() bool { return last == nil || last.issued || s.lent })
	return uintptr(s.handle)
}

// Sync implements [backend.Stream].
func (s *stream) Sync(ctx context.Context, site backend.Site) error {
	e := s.device.gpu.engine
	e.mu.Lock()
	exposed := s.exposed
	e.mu.Unlock()
	if exposed { // an empty task lands behind the other library's work too
		b := builder{engine: e, task: &task{kind: callkind.Sync, site: site}}
		b.partOf(s)
		if err := b.submit(); err != nil {
			return at(err, "Sync", noRank, site)
		}
	}
	seq, err := s.drain(ctx)
	if err != nil {
		return at(err, "Sync", noRank, site)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return s.takeFailure(seq).err
}

// drain waits for the parts queued so far, and returns the number of the latest task.
func (s *stream) drain(ctx context.Context) (uint64, *backend.Error) {
	e := s.device.gpu.engine
	e.mu.Lock()
	last, seq := s.last, e.seq
	e.mu.Unlock()
	if last != nil && !e.await(ctx, func() bool { return last.done }) {
		return 0, stoppedWaiting(ctx)
	}
	return seq, nil
}

func (s *stream) addFailure(f failure) {
	at, _ := slices.BinarySearchFunc(s.failures, f.seq+1, func(o failure, seq uint64) int { return cmp.Compare(o.seq, seq) })
	if s.failures = slices.Insert(s.failures, at, f); len(s.failures) > maxFailures {
		s.failures = slices.Delete(s.failures, maxFailures/2, maxFailures/2+1)
	}
}

// firstFailure returns the first failure up to a task, or the zero failure.
func (s *stream) firstFailure(seq uint64) failure {
	if len(s.failures) == 0 || s.failures[0].seq > seq {
		return failure{}
	}
	return s.failures[0]
}

// takeFailure is firstFailure for a caller that reports it, in place of all up to that task.
func (s *stream) takeFailure(seq uint64) failure {
	first := s.firstFailure(seq)
	if first.conn != nil {
		first.conn.failureKnown = true
	}
	s.failures = slices.DeleteFunc(s.failures, func(f failure) bool { return f.seq <= seq })
	s.forget()
	return first
}

// Close implements [backend.Stream].
func (s *stream) Close() error {
	e := s.device.gpu.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	s.drop()
	return nil
}
