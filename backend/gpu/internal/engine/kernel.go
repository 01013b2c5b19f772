package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
	"github.com/goccl/goccl/coll/dtype"
)

func (b *builder) addKernel(p *part, k *backend.Kernel) *backend.Error {
	spans := make([]span, 0, len(k.Reads)+len(k.Writes))
	for _, buf := range slices.Concat(k.Reads, k.Writes) {
		if err := b.use(p, &buf); err != nil {
			return err
		}
		spans = append(spans, spanOf(&buf))
	}
	s := p.streams[0]
	if k.GPU != nil {
		b.onStream = func() *backend.Error { return callKernel(k, func() error { return s.lend(k.GPU) }) }
		return nil
	}
	reads := len(k.Reads)
	views, err := b.mirror(p, spans, reads)
	b.onHost = append(b.onHost, func() *backend.Error {
		return callKernel(k, func() error { return k.Go(s.device.lifetime, views[:reads:reads], views[reads:]) })
	})
	return err
}

// lend calls a function with the stream's handle, on a thread that is bound to its device.
func (s *stream) lend(to func(stream uintptr) error) error {
	g, e := s.device.gpu, s.device.gpu.engine
	runtime.LockOSThread() // if the function panics, the thread ends
	ops := []native.Op{{Func: native.GetCurrent}, {Func: native.SetCurrent, Args: native.Args{g.binding}}}
	e.lib.RunAll(ops)
	if err := e.lib.Failure(&ops[1]); err != nil {
		return errors.New(err.Detail)
	}
	setLent := func(lent bool) {
		e.mu.Lock()
		s.lent = lent
		e.unlock()
	}
	setLent(true)
	defer setLent(false)
	err := to(uintptr(s.handle))
	if ops[1].Args[0] = ops[0].Out; e.lib.RCCL {
		ops[1].Args[0]++
	}
	if ops[0].Result == 0 && e.lib.Run(ops[1:], nil) == 1 {
		runtime.UnlockOSThread()
	}
	return err
}

// callKernel gives a user's function a goroutine, which it may end by t.FailNow.
func callKernel(k *backend.Kernel, function func() error) *backend.Error {
	outcome := make(chan error)
	go func() {
		err := errors.New("its goroutine exited, as t.FailNow does")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			outcome <- err
		}()
		err = function()
	}()
	cause := <-outcome
	if cause == nil {
		return nil
	}
	return &backend.Error{Cause: cause, Result: backend.UnhandledDeviceError, Rank: noRank, Detail: fmt.Sprintf("kernel %q failed: %v", k.Name, cause)}
}

// mirror returns views of spans for a function on the host. It adds the copies that fill
// them, and those that take back the spans from firstWritten on. Spans that overlap on
// the device overlap in their views.
func (b *builder) mirror(p *part, spans []span, firstWritten int) ([][]byte, *backend.Error) {
	t, views := b.task, make([][]byte, len(spans))
	var ranges []span
	for _, s := range slices.SortedFunc(slices.Values(spans), func(x, y span) int { return cmp.Compare(x.address, y.address) }) {
		switch last := len(ranges) - 1; {
		case s.size == 0 || s.pinned:
		case last >= 0 && s.address < ranges[last].address+uint64(ranges[last].size):
			ranges[last].size = max(ranges[last].size, int(s.address-ranges[last].address)+s.size)
		default:
			ranges = append(ranges, s)
		}
	}
	copies := make([]uint64, len(ranges))
	for i, r := range ranges {
		skew := r.address % alignment // keeps each view aligned for its type
		block, err := b.newBlock(p, pinned, int(skew)+r.size)
		if err != nil {
			return nil, err
		}
		copies[i] = block.address + skew
		t.before = append(t.before, p.copyOp(native.CopyToHost, copies[i], r.address, r.size))
	}
	for i, s := range spans {
		if s.size == 0 {
			continue
		}
		host := s.address
		if !s.pinned {
			at := slices.IndexFunc(ranges, func(r span) bool { return s.address-r.address < uint64(r.size) })
			if host += copies[at] - ranges[at].address; i >= firstWritten {
				t.after = append(t.after, p.copyOp(native.CopyToDevice, s.address, host, s.size))
			}
		}
		views[i] = native.Bytes(host, s.size)
	}
	return views, nil
}

// addScaling does one rank's Avg or PreMulSum of 8-bit floats on the host.
func (b *builder) addScaling(p *part, call *backend.Call, send, recv span) *backend.Error {
	t, scalar := call.Type, call.Scalar
	if call.Op == dtype.Avg {
		scalar = t.AvgScalar(1)
	}
	views, err := b.mirror(p, []span{send, b.input(p, &call.DeviceScalar), recv}, 2)
	b.onHost = append(b.onHost, func() *backend.Error {
		if views[1] != nil {
			scalar = uint64(views[1][0])
		}
		var products [256]byte
		for x := range products {
			products[x] = byte(t.Hop(dtype.Prod, scalar, uint64(x)))
		}
		for i, x := range views[0] {
			views[2][i] = products[x]
		}
		return nil
	})
	return err
}

// queueInterlude queues what the task needs the host for: a task with its ops before, and
// one that runs the functions. Meanwhile the workers go on with other streams.
func (b *builder) queueInterlude() {
	e, t, steps := b.engine, b.task, b.onHost
	var prelude *task
	if b.onStream != nil {
		steps = []func() *backend.Error{b.onStream}
	} else {
		prelude = &task{kind: t.kind, site: t.site, reported: true, before: t.before}
		for _, p := range t.parts {
			prelude.newPart(p.gpu).streams = p.streams
		}
		t.before = nil
		prelude.enterLanesOf(t.parts)
		e.queue(prelude)
	}
	interlude := &task{run: func() { e.runInterlude(t, prelude, steps) }}
	interlude.enterLanesOf(t.parts)
	e.queue(interlude)
}

func (e *Engine) runInterlude(t, prelude *task, steps []func() *backend.Error) {
	var (
		err       *backend.Error
		cancelled bool
	)
	e.await(context.Background(), func() bool {
		cancelled = slices.ContainsFunc(t.parts, func(p *part) bool { return p.cancelled })
		if prelude != nil {
			err, _ = errors.AsType[*backend.Error](prelude.failure())
		}
		return cancelled || prelude == nil || prelude.done()
	})
	if cancelled {
		err = problem(backend.ErrAborted, "another call of its group was stopped")
	}
	for i := 0; err == nil && i < len(steps); i++ {
		err = steps[i]()
	}
	if err != nil {
		e.mu.Lock()
		for _, p := range t.parts {
			p.cancel(err)
		}
		e.unlock()
	}
}
