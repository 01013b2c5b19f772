package observed

import (
	"context"
	"errors"
	"fmt"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/diff/internal/judge"
)

// A Referee repeats calls on the default simulator and has them judged.
// It is safe for concurrent use.
type Referee struct {
	simulator *sim.Backend
	version   backend.Version
}

// NewReferee returns a referee for the backend with the given name and version.
func NewReferee(name string, version backend.Version) *Referee {
	r := &Referee{simulator: sim.New(nil), version: version}
	if name == r.simulator.Info().Name {
		r.version = 0 // it has none of a release's known faults
	}
	return r
}

// A Hearing is a call with the simulator's outputs and the verdict so far.
type Hearing struct {
	*Call
	judge.Result
	facts judge.Call
}

// Hear returns the verdict on c. An error means that c's sizes do not fit together.
func (r *Referee) Hear(ctx context.Context, c *Call) (*Hearing, error) {
	h, err := r.Prepare(ctx, c)
	if err != nil {
		return nil, err
	}
	return h, h.Judge()
}

// Prepare is Hear without the verdict.
func (r *Referee) Prepare(ctx context.Context, c *Call) (*Hearing, error) {
	h := &Hearing{Call: c, facts: judge.Call{Kind: c.Kind, Type: c.Type, Op: c.Op, Root: c.Root, Version: r.version}}
	if c.Failure != "" {
		return h, nil
	}
	if c.Root >= len(c.Parts) {
		return nil, fmt.Errorf("root %d is not one of the %d ranks", c.Root, len(c.Parts))
	}
	facts := &h.facts
	for _, part := range c.Parts {
		facts.Inputs, facts.Got = append(facts.Inputs, part.Send), append(facts.Got, part.Recv)
		facts.Scalars, facts.Biases = append(facts.Scalars, part.Scalar), append(facts.Biases, part.Bias)
		facts.Refused = facts.Refused || part.Refusal != ""
	}
	if len(c.Parts) == 1 && c.Parts[0].Before != nil {
		facts.Before = [][]byte{c.Parts[0].Before}
	}
	var err error
	facts.Want, err = r.simulate(ctx, c)
	return h, err
}

// Judge sets the verdict, in the light of the probes so far.
func (h *Hearing) Judge() (err error) {
	if h.Failure != "" {
		h.Result = judge.Result{Verdict: judge.Wrong, Reason: h.Failure}
		return nil
	}
	for rank, part := range h.Parts {
		if part.Damage != "" {
			h.Result = judge.Result{Verdict: judge.Wrong, Reason: fmt.Sprintf("rank %d: %s", rank, part.Damage)}
			return nil
		}
	}
	if h.Result, err = judge.Judge(&h.facts, h.Probes); err != nil {
		return err
	}
	if h.Element != nil && h.Receiver != nil {
		h.Element.Rank = *h.Receiver
	}
	if refusal := h.Parts[0].Refusal; refusal != "" && h.Verdict == judge.Wrong {
		h.Reason += ": " + refusal
	}
	return nil
}

// NextProbes returns the probes that could help to explain the call.
func (h *Hearing) NextProbes() []judge.Probe { return judge.Probes(&h.facts, h.Probes) }

func (r *Referee) simulate(ctx context.Context, c *Call) ([][]byte, error) {
	want := make([][]byte, len(c.Parts))
	view := func(b []byte) coll.Buffer { return coll.Host(b).As(c.Type) }
	err := coll.Run(ctx, r.simulator, len(c.Parts), nil, func(ctx context.Context, comm *coll.Comm) error {
		part := &c.Parts[comm.Rank()]
		want[comm.Rank()] = make([]byte, len(part.Recv))
		return comm.Do(ctx, c.Calls(comm, part, Buffers{
			Send: view(part.Send), Recv: view(want[comm.Rank()]), Bias: view(part.Bias), Scalar: view(Element(c.Type, part.Scalar)),
		})...)
	})
	if cause, ok := errors.AsType[*coll.Error](err); ok && ctx.Err() == nil {
		return nil, fmt.Errorf("the simulator cannot repeat it: %s", cause.Detail)
	}
	return want, err
}
