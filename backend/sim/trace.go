package sim

import (
	"errors"
	"io"

	"github.com/goccl/goccl/backend/sim/internal/trace"
)

// Trace records the first 262,144 launches of the simulators whose [Options] point at
// it, and counts the rest. The zero Trace is ready.
type Trace struct{ recorder trace.Recorder }

// WriteJSON writes the launches so far in Chrome's trace event format: a process for
// each rank, and a track for each of its streams. It may be called during a run, and
// then shows what each stream is stuck in.
func (t *Trace) WriteJSON(w io.Writer) error {
	if t == nil || w == nil {
		return errors.New("sim: WriteJSON: the trace or the writer is nil")
	}
	return t.recorder.WriteJSON(w)
}
