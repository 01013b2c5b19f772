// Package colltest runs a test's body on several ranks, on whichever backend the
// environment chooses. It works with t.Parallel, -race and testing/synctest.
//
//	GOCCL_BACKEND  "sim", the default, or "gpu", which needs the build tag goccl_gpu
//	GOCCL_SHUFFLE  1 turns on sim.Options.Shuffle for every test
//	GOCCL_SEED     repeats a run, from the seed that it logged
//	GOCCL_TRACE    a directory that gets a Chrome trace of each run
package colltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// Options adjusts a test. A nil *Options is the defaults.
type Options struct {
	// Sim configures the simulator. A test with Faults or a Trace is skipped on a GPU.
	// If Seed is 0, [Seed] supplies it.
	Sim sim.Options
	// Needs is the features without which the test is skipped.
	Needs backend.Feature

	// The rest applies to Run.

	Config *coll.Config
	// Timeout ends the ranks' context, so that a wait which cannot be proven to be a
	// deadlock is explained. 0 means a minute.
	Timeout time.Duration
	// AllowLeaks accepts buffers and communicators that a rank leaves open.
	AllowLeaks bool
}

// Run calls body on each of size ranks, each on its own goroutine, and waits for all.
//
// Each rank gets a testing.TB of its own. Its logs and failures go to t, under the rank's
// number; Fatal and Skip end only that rank, which its peers then lose; Cleanup runs when
// the rank ends; and Context is the one to pass to calls. The test also fails if queued
// work fails unnoticed, if a rank leaks, or if an injected fault never happens. What a rank
// reports after a fault has killed it is only logged.
func Run(t testing.TB, size int, opts *Options, body func(t testing.TB, c *coll.Comm)) {
	t.Helper()
	if opts == nil {
		opts = new(Options)
	}
	if body == nil {
		t.Fatal("colltest: the body is nil")
	}
	b := Backend(t, size, opts)
	ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(opts.Timeout, time.Minute))
	defer cancel()

	r := &report{}
	err := coll.Run(ctx, b, size, opts.Config, func(ctx context.Context, c *coll.Comm) error {
		rank := &rankTB{TB: t, report: r, comm: c, ctx: ctx}
		rank.mortal = slices.ContainsFunc(opts.Sim.Faults, func(f sim.Fault) bool {
			return f.Rank == c.Rank() && (f.Kind == sim.DieBefore || f.Kind == sim.DieDuring)
		})
		if err := rank.run(body); err != nil {
			return err
		}
		if !opts.AllowLeaks && !rank.Failed() && !rank.killed() {
			r.noteLeaks(c)
		}
		return nil
	})
	if simulator, ok := b.(*sim.Backend); ok && err == nil {
		for _, f := range simulator.UnusedFaults() {
			r.add(noRank, failure, fmt.Sprintf("the injected fault never happened: %v", f))
		}
	}
	r.noteUnreported(err)
	r.deliver(t)
}

// errStopped is how a rank leaves after Fatal or Skip. It has been reported already.
var errStopped = errors.New("its test stopped")

// noteUnreported adds the errors of a coll.Run that no rank's TB has seen.
func (r *report) noteUnreported(err error) {
	errs := []error{err}
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		errs = several.Unwrap()
	}
	for _, err := range errs {
		var e *coll.Error
		switch {
		case err == nil, errors.Is(err, errStopped), errors.Is(err, sim.ErrKilled):
		case errors.As(err, &e) && e.Rank != noRank:
			r.add(e.Rank, failure, "queued work failed, and nothing checked it: "+err.Error())
		default:
			r.add(noRank, failure, err.Error())
		}
	}
}

func (r *report) noteLeaks(own *coll.Comm) {
	for _, leak := range own.Device().Resources() {
		switch {
		case leak.Comm == nil:
			r.add(own.Rank(), failure, fmt.Sprintf("leaked the buffer of %d bytes allocated at %v; Free it", leak.Buffer.Len(), leak.Site))
		case leak.Comm != own:
			r.add(own.Rank(), failure, fmt.Sprintf("leaked the communicator made at %v; Close it", leak.Site))
		}
	}
}
