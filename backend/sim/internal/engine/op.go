package engine

import (
	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/plan"
	"github.com/goccl/goccl/coll/dtype"
)

type opState uint8

const (
	queued  opState = iota // its task has not started
	waiting                // for other ranks, or for its revoked member's eviction
	running                // in a job
	settled
)

// op is one call of a task.
type op struct {
	call     match.Call[*op]
	task     *task
	member   *Member // nil unless it communicates
	state    opState
	job      *job
	err      *backend.Error // its own reason to fail at its member's eviction
	buffers  plan.Buffers
	scalar   []byte     // a device scalar, read when the op runs
	listType dtype.Type // of AllToAllV
	control  *control   // set for a call that changes the communicator
}

// begin is an op's turn.
func (e *Engine) begin(o *op) {
	m := o.member
	switch {
	case m == nil:
		e.runLocal(o)
	case m.absence != nil: // evict will settle it
	default:
		o.state = waiting
		e.decide(m.comm, m.comm.table.Post(&o.call))
	}
}

// decide acts on a verdict of c's table.
func (e *Engine) decide(c *comm, outcome match.Outcome[*op]) {
	switch calls := outcome.Calls; outcome.Verdict {
	case match.Stranded:
		e.lose(calls[0].Owner, c.members[outcome.Absent])
	case match.Mismatched:
		e.mismatch(calls)
	case match.Matched:
		e.runMatched(c, calls)
	}
}

// finish marks the op as settled and lets go of the user's memory.
func (o *op) finish(err error) {
	if m := o.member; m != nil && err == nil {
		m.last = finishedCall{o.call.Header, o.call.Seq, o.task.site}
	}
	b := &o.buffers
	clear(b.Sends)
	clear(b.Recvs)
	b.Send, b.Recv, b.Bias, o.scalar = nil, nil, nil, nil
	o.state, o.job = settled, nil
}

func (o *op) snapshot() diagnose.Call {
	c := diagnose.Call{Header: o.call.Header, Rank: o.task.device.rank(), Seq: o.call.Seq, Site: o.task.site}
	if m := o.member; m != nil {
		c.Comm, c.Rank = m.comm.name, m.rank
	}
	return c
}

func snapshots(calls []*match.Call[*op]) []diagnose.Call {
	var all []diagnose.Call
	for _, c := range calls {
		if c != nil {
			all = append(all, c.Owner.snapshot())
		}
	}
	return all
}
