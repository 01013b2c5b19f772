package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// mirror returns views of spans for a function on the host. It adds the copies that fill
// them, and those that take back the spans from firstWritten on. Spans that overlap on
// the device overlap in their views.
func (b *builder) mirror(p *part, spans []span, firstWritten int, room func(size int) (*block, *backend.Error)) ([][]byte, *backend.Error) {
	t, views := b.task, make([][]byte, len(spans))
	var ranges []span
	for _, s := range slices.SortedFunc(slices.Values(spans), func(x, y span) int { return cmp.Compare(x.address, y.address) }) {
		switch last := len(ranges) - 1; {
		case s.size == 0 || s.pinned:
		case last >= 0 && s.address < ranges[last].address+uint64(ranges[last].size):
			ranges[last].size = max(ranges[last].size, int(s.address-ranges[last].address)+s.size)
		default:
			ranges = append(ranges, s)
		}
	}
	copies, size := make([]uint64, len(ranges)), 0
	for i, r := range ranges {
		skew := int(r.address % alignment) // keeps each view aligned for its type
		copies[i] = uint64(size + skew)
		size += aligned(skew + r.size)
	}
	if size > 0 {
		block, err := room(size)
		if err != nil {
			return nil, err
		}
		for i, r := range ranges {
			copies[i] += block.address
			t.before = append(t.before, p.copyOp(native.CopyToHost, copies[i], r.address, r.size))
		}
	}
	for i, s := range spans {
		if s.size == 0 {
			continue
		}
		host := s.address
		if !s.pinned {
			at := slices.IndexFunc(ranges, func(r span) bool { return s.address-r.address < uint64(r.size) })
			if host += copies[at] - ranges[at].address; i >= firstWritten {
				t.after = append(t.after, p.copyOp(native.CopyToDevice, s.address, host, s.size))
			}
		}
		views[i] = native.Bytes(host, s.size)
	}
	return views, nil
}

// queueInterlude queues what the task needs the host for: a task with its ops before, and
// one that runs the functions. Meanwhile the workers go on with other streams.
func (b *builder) queueInterlude() {
	e, t, steps := b.engine, b.task, b.onHost
	var prelude *task
	if b.onStream != nil {
		steps = []func() *backend.Error{b.onStream}
	} else {
		prelude = &task{kind: t.kind, site: t.site, reported: true, before: t.before}
		for _, p := range t.parts {
			prelude.newPart(p.gpu).streams = p.streams
		}
		t.before = nil
		prelude.enterLanesOf(t.parts)
		e.queue(prelude)
	}
	interlude := &task{run: func() { e.runInterlude(t, prelude, steps) }}
	interlude.enterLanesOf(t.parts)
	e.queue(interlude)
}

func (e *Engine) runInterlude(t, prelude *task, steps []func() *backend.Error) {
	var (
		err       *backend.Error
		cancelled bool
	)
	e.await(context.Background(), func() bool {
		cancelled = slices.ContainsFunc(t.parts, func(p *part) bool { return p.cancelled })
		if prelude != nil {
			err, _ = errors.AsType[*backend.Error](prelude.failure())
		}
		return cancelled || prelude == nil || prelude.done()
	})
	if cancelled {
		err = problem(backend.ErrAborted, "another call of its group was stopped")
	}
	for i := 0; err == nil && i < len(steps); i++ {
		err = steps[i]()
	}
	if err != nil {
		e.mu.Lock()
		for _, p := range t.parts {
			p.cancel(err)
		}
		e.unlock()
	}
}
