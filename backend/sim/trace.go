package sim

import (
	"io"

	"github.com/goccl/goccl/backend/sim/internal/trace"
)

// Trace records the first 262,144 launches of the simulators whose [Options] point at
// it. The zero Trace is ready.
type Trace struct{ recorder trace.Recorder }

// WriteJSON writes the launches so far in Chrome's trace event format, which Perfetto
// opens: a process for each rank, and a track for each of its streams. It may be called
// during a run, and then shows what each stream is stuck in.
func (t *Trace) WriteJSON(w io.Writer) error { return t.recorder.WriteJSON(w) }
