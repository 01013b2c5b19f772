package engine

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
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
	views, err := b.mirror(p, spans, reads, func(size int) (*block, *backend.Error) { return b.workspace(p, size) })
	b.onHost = append(b.onHost, func() *backend.Error {
		return callKernel(k, func() error { return k.Go(s.device.lifetime, views[:reads:reads], views[reads:]) })
	})
	return err
}

// workspace returns pinned memory for a Go kernel. Those of a stream run one after
// another, so however many are queued they share a block.
func (b *builder) workspace(p *part, size int) (*block, *backend.Error) {
	e, s := b.engine, p.streams[0]
	if err := b.enter(p); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	w := s.workspace
	if w == nil || w.release == nil || w.size < size {
		e.mu.Unlock()
		made, err := p.gpu.newBlock(pinned, size)
		if e.mu.Lock(); err != nil {
			return nil, err
		}
		w, s.workspace, made.dropped = made, made, true // only its kernels keep it
	}
	w.holds++
	b.own(p, &resource{release: w.unhold})
	return w, nil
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
