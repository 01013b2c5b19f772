package colltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// rankTB is one rank's testing.TB. The test's own may be stopped only from its goroutine.
type rankTB struct {
	testing.TB
	report *report
	comm   *coll.Comm
	ctx    context.Context
	mortal bool // a fault may kill it

	mu              sync.Mutex
	failed, skipped bool
	helpers         map[string]bool
	cleanups        []func()
}

// run calls body and then the cleanups. It returns errStopped if one did not return.
func (t *rankTB) run(body func(testing.TB, *coll.Comm)) error {
	returned := t.call(func() { body(t, t.comm) })
	if !returned {
		// Peers must not wait for a rank that has stopped, while its cleanups may wait for them.
		_ = t.comm.Abort() // the rank's failure is reported already
	}
	for cleanup := t.nextCleanup(); cleanup != nil; cleanup = t.nextCleanup() {
		returned = t.call(cleanup) && returned
	}
	if !returned {
		return errStopped
	}
	return nil
}

// call runs f on a goroutine that Fatal and Skip may end, and reports whether it returned.
func (t *rankTB) call(f func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			switch value := recover(); {
			case value != nil:
				t.note(failure, fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack()))
			case !returned && !t.Failed() && !t.Skipped() && !t.killed():
				t.note(failure, "its goroutine exited; did it call the outer test's Fatal or Skip?")
			}
		}()
		f()
		returned = true
	}()
	<-done
	return returned
}

func (t *rankTB) nextCleanup() func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := len(t.cleanups) - 1
	if last < 0 {
		return nil
	}
	f := t.cleanups[last]
	t.cleanups = t.cleanups[:last]
	return f
}

// killed asks only where faults are injected: Err counts as noticing a failure, which Run then keeps quiet about.
func (t *rankTB) killed() bool { return t.mortal && errors.Is(t.comm.Err(), sim.ErrKilled) }

func (t *rankTB) note(kind entryKind, text string) {
	if kind == failure && t.killed() {
		kind, text = logLine, "(killed) "+text
	}
	t.mu.Lock()
	t.failed, t.skipped = t.failed || kind == failure, t.skipped || kind == skip
	t.mu.Unlock()
	t.report.add(t.comm.Rank(), kind, strings.TrimSuffix(text, "\n"))
}

// noteAtCaller is note with the place of the first caller that is no helper. Only the
// methods of testing.TB call it.
func (t *rankTB) noteAtCaller(kind entryKind, text string) {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	frame, more := frames.Next()
	t.mu.Lock()
	for more && t.helpers[frame.Function] {
		frame, more = frames.Next()
	}
	t.mu.Unlock()
	t.note(kind, fmt.Sprintf("%s:%d: %s", path.Base(frame.File), frame.Line, text))
}

func (t *rankTB) Helper() {
	var pc [1]uintptr
	frame, _ := runtime.CallersFrames(pc[:runtime.Callers(2, pc[:])]).Next()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.helpers == nil {
		t.helpers = make(map[string]bool)
	}
	t.helpers[frame.Function] = true
}

func (t *rankTB) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *rankTB) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}

func (t *rankTB) Skipped() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.skipped
}

func (t *rankTB) Context() context.Context { return t.ctx }
func (t *rankTB) Output() io.Writer        { return logWriter{t} }

func (t *rankTB) Log(args ...any)   { t.noteAtCaller(logLine, fmt.Sprintln(args...)) }
func (t *rankTB) Error(args ...any) { t.noteAtCaller(failure, fmt.Sprintln(args...)) }

func (t *rankTB) Logf(format string, args ...any) {
	t.noteAtCaller(logLine, fmt.Sprintf(format, args...))
}

func (t *rankTB) Errorf(format string, args ...any) {
	t.noteAtCaller(failure, fmt.Sprintf(format, args...))
}

func (t *rankTB) Fail() {
	if !t.Failed() {
		t.noteAtCaller(failure, "failed")
	}
}

func (t *rankTB) FailNow() {
	if !t.Failed() {
		t.noteAtCaller(failure, "failed")
	}
	runtime.Goexit()
}

func (t *rankTB) Fatal(args ...any) {
	t.noteAtCaller(failure, fmt.Sprintln(args...))
	runtime.Goexit()
}

func (t *rankTB) Fatalf(format string, args ...any) {
	t.noteAtCaller(failure, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func (t *rankTB) SkipNow() {
	t.noteAtCaller(skip, "skipped")
	runtime.Goexit()
}

func (t *rankTB) Skip(args ...any) {
	t.noteAtCaller(skip, fmt.Sprintln(args...))
	runtime.Goexit()
}

func (t *rankTB) Skipf(format string, args ...any) {
	t.noteAtCaller(skip, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

type logWriter struct{ t *rankTB }

func (w logWriter) Write(p []byte) (int, error) {
	w.t.note(logLine, string(p))
	return len(p), nil
}
