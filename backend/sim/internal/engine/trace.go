package engine

import (
	"fmt"

	"github.com/goccl/goccl/backend/sim/internal/trace"
)

// maxTracedCalls bounds the calls of one group that a span lists.
const maxTracedCalls = 16

// traceStart begins the span of a task, on its first stream.
func (e *Engine) traceStart(t *task) {
	first := t.ops[0].snapshot()
	on := trace.Track{Device: t.device, Rank: t.device.info.Ordinal}
	if len(t.streams) > 0 {
		on.Stream, on.Name = t.streams[0], t.streams[0].timeline.Name
	} else {
		on.Stream, on.Name = t.ops[0].member, fmt.Sprintf("the host, in %q", first.Comm)
	}
	name := first.Name()
	if len(t.ops) > 1 {
		name = fmt.Sprintf("%s and %d more", name, len(t.ops)-1)
	}
	var calls []string
	for i := range min(len(t.ops), maxTracedCalls) {
		c := t.ops[i].snapshot()
		text := c.Name()
		if c.Type != 0 {
			text += fmt.Sprintf(", %d %v", c.Count, c.Type)
		}
		if c.Comm != "" {
			text += fmt.Sprintf(", as rank %d of %q", c.Rank, c.Comm)
		}
		calls = append(calls, text)
	}
	t.span = e.settings.Trace.Begin(on, name, map[string]any{"calls": calls, "site": t.site.String()})
}
