package engine

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/backend"
)

const noRank = -1

var (
	errEngineClosed = problem(backend.ErrInvalidUsage, "the backend is closed")
	errForeign      = problem(backend.ErrInvalidArgument, "a buffer, stream or event belongs to another backend")
)

// problem returns an error that does not know its call yet.
func problem(class error, format string, args ...any) *backend.Error {
	return &backend.Error{Class: class, Rank: noRank, Detail: fmt.Sprintf(format, args...)}
}

// at returns a copy of err as the error of a call, or nil.
func at(err *backend.Error, call string, rank int, site backend.Site) error {
	if err == nil {
		return nil
	}
	placed := *err
	placed.Call, placed.Site = call, site
	if placed.Rank == noRank {
		placed.Rank = rank
	}
	return &placed
}

// stoppedWaiting is the error of a wait that leaves the work alone.
func stoppedWaiting(ctx context.Context) *backend.Error {
	err := problem(nil, "stopped waiting, and the queued work goes on: %v", ctx.Err())
	err.Cause = ctx.Err()
	return err
}

func expired(ctx context.Context, call string) *backend.Error {
	return &backend.Error{
		Class: backend.ErrAborted, Cause: ctx.Err(), Rank: noRank,
		Detail: fmt.Sprintf("the context ended in %s, which revokes the communicator: %v", call, ctx.Err()),
		Hint:   "NCCL does not say which peer is missing; the simulator finds mismatched calls and deadlocks",
	}
}
