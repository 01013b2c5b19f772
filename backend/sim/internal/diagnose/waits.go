package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/ranklist"
)

// Wait is a snapshot of a call that has not finished.
type Wait struct {
	Call
	// Arrived is the calls of all ranks that wait with it in a collective.
	Arrived []Call
	// For is the ranks that it waits for.
	For []int
	// FirstOneSided means that it waits for their first one-sided call.
	FirstOneSided bool
	// Behind says why a call that has not started must follow the next Wait of a list.
	Behind Order
}

// Order is a reason for one piece of work to follow another.
type Order uint8

// The reasons, from the most to the least evident in a program.
const (
	StreamOrder Order = iota + 1
	EventOrder
	CommOrder
	DeviceOrder
)

var orderTexts = [...]string{
	StreamOrder: "on its stream", EventOrder: "through an event",
	CommOrder: "in its communicator's launch order", DeviceOrder: "in its device's launch order",
}

func (w *Wait) ranks() []int {
	if len(w.Arrived) == 0 {
		return []int{w.Rank}
	}
	ranks := make([]int, len(w.Arrived))
	for i := range w.Arrived {
		ranks[i] = w.Arrived[i].Rank
	}
	return ranks
}

// lines describes a wait, and a disagreement among the ranks that share it.
func (w *Wait) lines() []string {
	who := "a stream"
	if w.Comm != "" {
		who = ranklist.Format(w.ranks())
	}
	switch {
	case w.Behind != 0:
		return []string{fmt.Sprintf("%s has %v queued, %s, behind the next", who, &w.Call, orderTexts[w.Behind])}
	case len(w.For) == 0:
		return []string{fmt.Sprintf("%s is running %v", who, &w.Call)}
	}
	kinds := distinct("operation", w.Arrived, func(c *Call) string { return c.Kind.String() })
	if len(kinds) == 0 {
		line := fmt.Sprintf("%s %s in %v for %s", who, waitVerb(len(w.Arrived)), &w.Call, ranklist.Format(w.For))
		if w.FirstOneSided {
			line += ", as " + firstOneSidedRule
		}
		if len(w.Arrived) > 1 {
			if diffs := differences(w.Arrived); len(diffs) > 0 {
				line += ", and disagree on " + fieldNames(diffs) + describe(diffs)
			}
		}
		return []string{line}
	}
	return []string{fmt.Sprintf("%s wait in %s for %s, and disagree on the operation%s", who, w.number(), ranklist.Format(w.For), describe(kinds))}
}

func waitVerb(ranks int) string {
	if ranks > 1 {
		return "wait"
	}
	return "waits"
}

func describeWaits(waits []Wait) (lines []string, public []backend.Wait) {
	for i := range waits {
		w := &waits[i]
		lines = append(lines, w.lines()...)
		if len(w.For) > 0 {
			public = append(public, backend.Wait{Call: w.Kind.String(), Comm: w.Comm, Rank: w.Rank, Seq: w.Seq, Site: w.Site, For: w.For})
		}
	}
	return lines, public
}

// Deadlock explains a cycle of waits. If it needs the device-order rule, hardware may pass.
func Deadlock(cycle []Wait, needsDeviceOrder bool) *Finding {
	lines, waits := describeWaits(cycle)
	ranks := make(map[int]bool)
	comms := make(map[string]bool)
	onlyTransfers := true
	for _, w := range waits {
		ranks[w.Rank], comms[w.Comm] = true, true
		onlyTransfers = onlyTransfers && (w.Call == backend.Send.String() || w.Call == backend.Recv.String())
	}
	f := &Finding{Reason: "failed in a deadlock", Error: backend.Error{Class: backend.ErrDeadlock, Waits: waits, Ranks: slices.Sorted(maps.Keys(ranks))}}
	f.Detail = "these calls wait for each other in a cycle"
	if len(lines) > maxLines {
		f.Detail += " of " + ranklist.Format(f.Ranks)
	}
	f.Detail += list(lines, "waits")
	switch {
	case needsDeviceOrder:
		f.Hint = "issue calls on different communicators in the same order on every rank, or in one Group. " +
			"The cycle needs the rule that a device runs its launches in issue order, so hardware may pass; " +
			"sim.Options.RelaxDeviceOrder lifts the rule"
	case len(comms) > 1:
		f.Hint = "issue calls on different communicators in the same order on every rank, or in one Group"
	case onlyTransfers:
		f.Hint = "a Send waits for its Recv: put transfers that depend on each other in one group, as in Do(ctx, Send(...), Recv(...))"
	default:
		f.Hint = "issue these calls in the same order on every rank, or in one group"
	}
	return f
}

// Stall is a snapshot of a wait that its context ended.
type Stall struct {
	Cause error
	// Waits starts with the caller's own, and goes on with what holds that up.
	Waits []Wait
	// Idle describes ranks that are waited for and have nothing queued.
	Idle []Idler
}

// Idler is a rank that has not made a call that others wait for.
type Idler struct {
	Rank int
	Last Call // its last finished call
}

// Expired explains a wait that ended with its context, which revokes the communicator.
func Expired(s Stall) *Finding {
	f := stalled(s)
	f.Class = backend.ErrAborted
	f.Reason = fmt.Sprintf("gave up (%v)", s.Cause)
	if len(f.Ranks) > 0 {
		f.Reason += " waiting for " + ranklist.Format(f.Ranks)
	}
	return f
}

// Abandoned explains a wait for a stream that ended with its context. The work goes on.
func Abandoned(s Stall) *Finding {
	f := stalled(s)
	f.Detail = "stopped waiting, and the work goes on: " + f.Detail
	return f
}

func stalled(s Stall) *Finding {
	lines, waits := describeWaits(s.Waits)
	f := &Finding{Error: backend.Error{Cause: s.Cause, Waits: waits, Detail: s.Cause.Error()}}
	if len(waits) > 0 {
		f.Ranks = waits[0].For
	}
	if len(lines) > 0 {
		f.Detail += list(lines, "waits")
	}
	if len(s.Idle) == 0 {
		return f
	}
	ranks := make([]int, len(s.Idle))
	for i, idler := range s.Idle {
		ranks[i] = idler.Rank
	}
	f.Detail += fmt.Sprintf("\n%s never made that call", ranklist.Format(ranks))
	if first := &s.Idle[0]; first.Last.Kind != 0 {
		f.Detail += fmt.Sprintf("; rank %d's last finished call was %v", first.Rank, &first.Last)
	}
	f.Hint = "the missing ranks are slow, stuck outside goccl, or skip the call. " +
		"One goroutine that drives several ranks must use a Group or Enqueue, since Do blocks"
	return f
}

// NotQueued explains a launch that was refused because its context had ended.
func NotQueued(cause error) *Finding {
	return &Finding{Error: backend.Error{Cause: cause, Detail: fmt.Sprintf("%v, so nothing was queued", cause)}}
}
