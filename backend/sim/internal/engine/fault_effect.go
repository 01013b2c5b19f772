package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/memory"
)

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
	if f := t.fault(DieDuring); f != nil && t.ops[0].hasNoMiddle() {
		e.kill(t.device, f)
	}
	return false
}

// hasNoMiddle reports whether a rank that dies during the op must do so at its turn.
// Other processes would else finish the call, knowing of no fault.
func (o *op) hasNoMiddle() bool { return o.call.Kind == backend.Signal || o.member.comm.span != nil }

// kill takes a device out of all its communicators.
func (e *Engine) kill(d *device, f *Fault) {
	f.used = true
	when := "before"
	if f.Kind == DieDuring {
		when = "during"
	}
	reason := fmt.Sprintf("was killed by an injected fault %s its launch %d", when, f.Call)
	for _, m := range slices.Clone(d.members) {
		e.stop(m, "Abort", reason, nil)
		// This replaces the error of a communicator that was revoked already.
		m.err = &backend.Error{Class: backend.ErrAborted, Cause: ErrKilled, Call: "Abort", Rank: m.rank, Comm: m.comm.name, Detail: fmt.Sprintf("rank %d %s", m.rank, reason)}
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
	if met := (*cutError)(nil); errors.As(j.err, &met) {
		for _, output := range outputs(j.ops) {
			memory.FillWithGarbage(output)
		}
		e.failCut(j.ops, met.cuts)
		return true
	}
	for _, o := range j.ops {
		if o != o.task.flipped {
			continue
		}
		f := o.task.fault(FlipBit)
		if targets := append(outputs([]*op{o}), outputs(j.ops)...); len(targets) > 0 {
			bit := e.randomFor(f).IntN(8 * len(targets[0]))
			targets[0][bit/8] ^= 1 << (bit % 8)
			f.used = true
		}
	}
	return e.killAmong(j.ops)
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
		return e.cutsPair(ops, ops[0], ops[1].member)
	case kind == backend.WaitSignal || kind == backend.Barrier || ops[0].control != nil:
		return e.killAmong(ops)
	}
	return false
}
