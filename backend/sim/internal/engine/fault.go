package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/memory"
	"github.com/goccl/goccl/backend/sim/internal/stepped"
	"github.com/goccl/goccl/transport"
)

// ErrKilled is the cause of a killed rank's errors.
var ErrKilled = errors.New("killed by an injected fault")

// FaultKind is documented in package sim.
type FaultKind uint8

// The kinds of fault.
const (
	DieBefore FaultKind = iota + 1
	DieDuring
	Straggle
	CutLink
	FlipBit
)

// Fault is documented in package sim.
type Fault struct {
	Kind             FaultKind
	Rank, Call, Peer int
	Delay            time.Duration
	used             bool
}

func (f Fault) String() string {
	launch := fmt.Sprintf("its launch %d", f.Call)
	if f.Call == 0 {
		launch = "every launch"
	}
	switch f.Kind {
	case DieBefore:
		return fmt.Sprintf("rank %d dies before %s", f.Rank, launch)
	case DieDuring:
		return fmt.Sprintf("rank %d dies during %s", f.Rank, launch)
	case Straggle:
		return fmt.Sprintf("rank %d is %v late for %s", f.Rank, f.Delay, launch)
	case CutLink:
		return fmt.Sprintf("rank %d loses its link to rank %d at %s", f.Rank, f.Peer, launch)
	case FlipBit:
		return fmt.Sprintf("rank %d has a bit flipped in %s", f.Rank, launch)
	}
	return fmt.Sprintf("a fault of unknown kind %d", f.Kind)
}

// UnusedFaults returns the faults that have had no effect.
func (e *Engine) UnusedFaults() []Fault {
	e.mu.Lock()
	defer e.unlock()
	return slices.DeleteFunc(slices.Clone(e.settings.Faults), func(f Fault) bool { return f.used })
}

// maxJitter is the most that Shuffle holds a task back.
const maxJitter = 200 * time.Microsecond

// inject gives a task that is being committed its faults and its delay. They depend only
// on the seed and on the order in which its own device got its launches.
func (e *Engine) inject(t *task) {
	d := t.device
	if e.settings.Shuffle {
		if d.random == nil {
			d.random = rand.New(rand.NewPCG(e.settings.Seed, uint64(d.info.Ordinal)))
		}
		t.delay = max(time.Duration(d.random.Int64N(int64(2*maxJitter)))-maxJitter, 0)
	}
	if t.ops[0].member == nil {
		return
	}
	d.launches++
	for i := range e.settings.Faults {
		f := &e.settings.Faults[i]
		switch {
		case f.Rank != d.info.Ordinal, f.Call > d.launches:
		case f.Kind == Straggle && (f.Call == 0 || f.Call == d.launches):
			f.used, t.delay = true, t.delay+f.Delay
		case f.Kind == CutLink || f.Kind != Straggle && f.Call == d.launches:
			t.faults = append(t.faults, f)
		}
	}
}

func (t *task) fault(kind FaultKind) *Fault {
	for _, f := range t.faults {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}

// holdBack applies what happens at a task's turn, and reports whether it must start later.
func (e *Engine) holdBack(t *task) bool {
	if delay := t.delay; delay > 0 && t.unsettled > 0 {
		t.delay, t.timer = 0, time.AfterFunc(delay, func() {
			e.mu.Lock()
			defer e.unlock()
			e.startable.push(t)
		})
		return true
	}
	t.timer = nil
	if f := t.fault(DieBefore); f != nil {
		e.kill(t.device, f)
	}
	if f := t.fault(DieDuring); f != nil && t.ops[0].call.Kind == backend.Signal { // which has no middle
		e.kill(t.device, f)
	}
	return false
}

// kill takes a device out of all its communicators.
func (e *Engine) kill(d *device, f *Fault) {
	f.used = true
	reason := fmt.Sprintf("was killed (injected: %v)", f)
	for _, m := range slices.Clone(d.members) {
		if m.absence == nil {
			e.stop(m, "a call", reason, nil)
			m.err.Cause = ErrKilled
		}
		e.depart(m, backend.Departure{Abort: true, Reason: reason})
	}
}

// killAmong kills a rank that is due to die during the matched ops, and fails them all.
// It reports whether there was one.
func (e *Engine) killAmong(ops []*op) bool {
	at := slices.IndexFunc(ops, func(o *op) bool { return o.task.fault(DieDuring) != nil })
	if at < 0 {
		return false
	}
	victim := ops[at]
	random := e.randomFor(victim.task.fault(DieDuring))
	for _, output := range outputs(ops) {
		memory.FillWithGarbage(output[random.IntN(len(output)):])
	}
	e.kill(victim.task.device, victim.task.fault(DieDuring))
	for _, o := range ops {
		e.failRunning(o, victim.member)
	}
	return true
}

func (e *Engine) randomFor(f *Fault) *rand.Rand {
	return rand.New(rand.NewPCG(e.settings.Seed, uint64(f.Rank)<<32^uint64(f.Call)))
}

// outputs returns the outputs of ops that are not empty.
func outputs(ops []*op) [][]byte {
	var all [][]byte
	for _, o := range ops {
		all = append(append(all, o.buffers.Recv), o.buffers.Recvs...)
	}
	return slices.DeleteFunc(all, func(output []byte) bool { return len(output) == 0 })
}

// strike applies the faults of a job that has run. It reports whether it has failed the ops.
func (e *Engine) strike(j *job) bool {
	if cut := (cutError{}); errors.As(j.err, &cut) {
		for _, output := range outputs(j.ops) {
			memory.FillWithGarbage(output) // how far each rank got is a matter of timing
		}
		e.failCut(j.ops, cut)
		return true
	}
	for _, o := range j.ops {
		f := o.task.fault(FlipBit)
		if f == nil || o.task.flipped {
			continue
		}
		if targets := append(outputs([]*op{o}), outputs(j.ops)...); len(targets) > 0 {
			bit := e.randomFor(f).IntN(8 * len(targets[0]))
			targets[0][bit/8] ^= 1 << (bit % 8)
			f.used, o.task.flipped = true, true
		}
	}
	return e.killAmong(j.ops)
}

// cutError is the error of a link that a fault has cut.
type cutError struct {
	fault *Fault
	ends  [2]*Member
}

func (c cutError) Error() string { return fmt.Sprintf("injected: %v", c.fault) }

// cutBetween returns the cut between an op's rank and another member, if there is one.
func cutBetween(o *op, other *Member) (cutError, bool) {
	for _, f := range o.task.faults {
		if f.Kind == CutLink && f.Peer == other.device.info.Ordinal {
			return cutError{f, [2]*Member{o.member, other}}, true
		}
	}
	return cutError{}, false
}

// withCuts returns the stepped executor's options for a job.
func withCuts(j *job) stepped.Options {
	return stepped.Options{Wrap: func(r stepped.Route, l transport.Link) transport.Link {
		from, to := j.ops[r.From], j.ops[r.To]
		if cut, ok := cutBetween(from, to.member); ok {
			return cutLink{l, cut}
		}
		if cut, ok := cutBetween(to, from.member); ok {
			return cutLink{l, cut}
		}
		return l
	}}
}

type cutLink struct {
	transport.Link
	err error
}

func (l cutLink) Send(context.Context, []byte) error { return l.err }

func (e *Engine) failCut(ops []*op, cut cutError) {
	cut.fault.used = true
	a, b := min(cut.ends[0].rank, cut.ends[1].rank), max(cut.ends[0].rank, cut.ends[1].rank)
	for _, o := range ops {
		call := o.snapshot()
		f := refusal(backend.ErrRemote, "%v needs the link between ranks %d and %d, which is cut (%v)", &call, a, b, cut)
		f.Ranks, f.Reason = []int{a, b}, fmt.Sprintf("lost the link between ranks %d and %d", a, b)
		if o.state = waiting; o.member.evicted {
			e.settle(o, o.member.errorOf(o))
		} else {
			e.fail(o, f, nil)
		}
	}
}

// interfere traces a match, and applies the faults that need no job. It reports whether
// it has failed the calls.
func (e *Engine) interfere(calls []*match.Call[*op]) bool {
	var ops []*op
	for _, c := range calls {
		if c != nil {
			ops = append(ops, c.Owner)
			e.settings.Trace.Match(c.Owner.task.span)
		}
	}
	switch kind := ops[0].call.Kind; {
	case kind == backend.Send:
		return e.cutsPair(ops, ops[0], ops[1].member) || e.cutsPair(ops, ops[1], ops[0].member)
	case kind == backend.WaitSignal || kind == backend.Barrier || ops[0].control != nil:
		return e.killAmong(ops)
	}
	return false
}

// cutsPair fails ops if the link between o and its peer is cut, even for an empty message.
func (e *Engine) cutsPair(ops []*op, o *op, peer *Member) bool {
	cut, ok := cutBetween(o, peer)
	if ok {
		e.failCut(ops, cut)
	}
	return ok
}
