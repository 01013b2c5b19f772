package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime/debug"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
)

// kernelCall is a user's function with the bytes of its buffers.
type kernelCall struct {
	name, label   string
	function      func(ctx context.Context, reads, writes [][]byte) error
	reads, writes [][]byte
	readOnly      []int  // the reads that overlap no write
	inWindow      []bool // by read
}

func (u user) addKernel(k *backend.Kernel) {
	call := &kernelCall{name: k.Name, label: backend.RunKernel.String(), function: k.Go}
	if k.Name != "" {
		call.label = fmt.Sprintf("%v %q", backend.RunKernel, k.Name)
	}
	u.task.ops[u.op].kernel = call
	for i := range k.Reads {
		r := &k.Reads[i]
		m, _ := r.Memory.(*Memory)
		call.reads, call.inWindow = append(call.reads, u.read(r)), append(call.inWindow, m != nil && m.inWindow)
		if !slices.ContainsFunc(k.Writes, func(w backend.Buffer) bool {
			return w.Memory == r.Memory && w.Offset < r.Offset+r.Size && r.Offset < w.Offset+w.Size
		}) {
			call.readOnly = append(call.readOnly, i)
		}
	}
	for i := range k.Writes {
		call.writes = append(call.writes, u.write(&k.Writes[i]))
	}
}

var checksumSeed = maphash.MakeSeed()

// run calls the function, and holds it to what it declared, on which finding races rests.
func (k *kernelCall) run(ctx context.Context, call *diagnose.Call) error {
	sums := make([]uint64, len(k.readOnly))
	for i, read := range k.readOnly {
		sums[i] = maphash.Bytes(checksumSeed, k.reads[read])
	}
	err := k.callFunction(ctx)
	for i, read := range k.readOnly {
		if err == nil && sums[i] != maphash.Bytes(checksumSeed, k.reads[read]) {
			err = k.changed(read)
		}
	}
	if err == nil {
		return nil
	}
	f := diagnose.Finding{Error: backend.Error{Cause: err, Result: backend.UnhandledDeviceError, Detail: fmt.Sprintf("%v failed: %v", call, err)}}
	return f.For(call)
}

func (k *kernelCall) changed(read int) error {
	if k.inWindow[read] {
		return fmt.Errorf("%w: Reads[%d] changed under it: a peer's put arrived that no WaitSignal had waited for, or it writes what is not among its Writes",
			backend.ErrRace, read)
	}
	return fmt.Errorf("%w: it changed Reads[%d], which is not among its Writes", backend.ErrInvalidUsage, read)
}

// callFunction uses a goroutine of its own, which the function may end by t.FailNow.
func (k *kernelCall) callFunction(ctx context.Context) error {
	result := make(chan error)
	go func() {
		err := errors.New("its goroutine exited, as t.FailNow does")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			result <- err
		}()
		err = k.function(ctx, k.reads, k.writes)
	}()
	return <-result
}
