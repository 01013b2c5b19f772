package capi

import (
	"context"
	"errors"
	"slices"

	"github.com/goccl/goccl/coll"
)

// extent is a range of addresses. The zero extent is empty.
type extent struct{ from, to uintptr }

func (e extent) overlaps(o extent) bool { return e.from < o.to && o.from < e.to }

func (e extent) with(o extent) extent {
	if e == (extent{}) {
		return o
	}
	return extent{min(e.from, o.from), max(e.to, o.to)}
}

// exchange is a Send, Recv or all-to-all, in a form that can be made to read a copy.
type exchange struct {
	reads, writes extent
	inputs        []coll.Buffer
	withInputs    func([]coll.Buffer) coll.Call
}

// input and output note the buffers that the operands have made since the last of either.
func (o *operands) input(buffers ...coll.Buffer) {
	o.inputs, o.reads, o.touched = buffers, o.touched, extent{}
}

func (o *operands) output(buffers ...coll.Buffer) []coll.Buffer {
	o.writes, o.touched = o.touched, extent{}
	return buffers
}

func (o *operands) exchanging(withInputs func([]coll.Buffer) coll.Call) coll.Call {
	o.withInputs = withInputs
	return withInputs(o.inputs)
}

// launch launches a group's work, and gives effect to [Hooks.Overlapped].
func (l *Library) launch(ctx context.Context, g *group) error {
	refusal := g.launch(ctx)
	if l.opts.Hooks.Overlapped == nil || !errors.Is(refusal, coll.ErrInvalidArgument) ||
		slices.ContainsFunc(g.comms, func(c *Comm) bool { return c.comm.Err() != nil }) {
		return refusal
	}
	copied := false
	for i := range g.work {
		w := &g.work[i]
		if !slices.ContainsFunc(g.work, func(o Work) bool { return o.Comm.device == w.Comm.device && o.writes.overlaps(w.reads) }) {
			continue
		}
		copies, err := w.copyInputs(ctx)
		defer w.free(ctx, copies)
		if err != nil {
			return err
		}
		w.call, copied = w.withInputs(copies), true
	}
	if !copied {
		return refusal
	}
	err := g.launch(ctx)
	if err == nil {
		l.opts.Hooks.Overlapped(refusal)
	}
	return err
}

// copyInputs returns the copies that it has made, also if it fails.
func (w *Work) copyInputs(ctx context.Context) (copies []coll.Buffer, err error) {
	copies = make([]coll.Buffer, len(w.inputs))
	for i, input := range w.inputs {
		if err == nil && input.Len() > 0 {
			if copies[i], err = w.Comm.device.Alloc(input.Type(), input.Len()); err == nil {
				err = w.Queue().Copy(ctx, copies[i], input)
			}
		}
	}
	return copies, err
}

func (w *Work) free(ctx context.Context, copies []coll.Buffer) {
	for _, c := range copies {
		_ = w.Queue().Free(context.WithoutCancel(ctx), c) // it fails only if the stream has just been destroyed
	}
}
