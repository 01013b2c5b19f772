package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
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
	if t.fault(FlipBit) != nil {
		t.flipped = t.flipTarget()
	}
}

// flipTarget returns the first op with an output, or else the first with an input.
func (t *task) flipTarget() *op {
	var sender *op
	for i := range t.ops {
		o := &t.ops[i]
		if len(outputs([]*op{o})) > 0 {
			return o
		}
		if sender == nil && (len(o.buffers.Send) > 0 || len(o.buffers.Sends) > 0) {
			sender = o
		}
	}
	return sender
}

func (t *task) fault(kind FaultKind) *Fault {
	for _, f := range t.faults {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}
