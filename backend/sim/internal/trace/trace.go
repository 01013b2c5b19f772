// Package trace records what streams ran, and writes it in Chrome's trace event format.
package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"
)

// MaxSpans bounds a Recorder. Later launches are only counted.
const MaxSpans = 1 << 18

// Track is a line of the picture: a stream, within its device.
type Track struct {
	Device, Stream any // identities
	Rank           int // the device's number
	Name           string
}

// Span is one launch on one track.
type Span struct {
	track               track
	name                string
	args                map[string]any
	start, matched, end time.Time
	err                 error
}

type track struct{ process, thread int }

// Recorder collects spans. The zero value is ready, and safe for concurrent use.
type Recorder struct {
	mu        sync.Mutex
	spans     []*Span
	dropped   int
	processes map[any]int
	tracks    map[any]track
	metadata  []event
}

// Begin starts a span. Its other methods accept the nil that it returns past MaxSpans.
func (r *Recorder) Begin(on Track, name string, args map[string]any) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.spans) == MaxSpans {
		r.dropped++
		return nil
	}
	s := &Span{track: r.track(on), name: name, args: args, start: time.Now()}
	r.spans = append(r.spans, s)
	return s
}

func (r *Recorder) track(on Track) track {
	if r.tracks == nil {
		r.processes, r.tracks = make(map[any]int), make(map[any]track)
	}
	process, known := r.processes[on.Device]
	if !known {
		process = len(r.processes) + 1
		r.processes[on.Device] = process
		r.metadata = append(r.metadata,
			event{Name: "process_name", Phase: "M", Process: process, Args: map[string]any{"name": fmt.Sprintf("rank %d", on.Rank)}},
			event{Name: "process_sort_index", Phase: "M", Process: process, Args: map[string]any{"sort_index": on.Rank}})
	}
	t, known := r.tracks[on.Stream]
	if !known {
		t = track{process, firstThread + len(r.tracks)}
		r.tracks[on.Stream] = t
		r.metadata = append(r.metadata, event{Name: "thread_name", Phase: "M", Process: process, Thread: t.thread, Args: map[string]any{"name": on.Name}})
	}
	return t
}

// firstThread keeps thread numbers apart from process numbers, which viewers would take for main threads.
const firstThread = 1 << 20

// Match notes that the span has stopped waiting for a peer, for now.
func (r *Recorder) Match(s *Span) { r.update(s, func() { s.matched = time.Now() }) }

// End ends a span.
func (r *Recorder) End(s *Span, err error) { r.update(s, func() { s.end, s.err = time.Now(), err }) }

func (r *Recorder) update(s *Span, change func()) {
	if s != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		change()
	}
}

// event is an entry of the format. Times are in microseconds.
type event struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Time     float64        `json:"ts"`
	Duration *float64       `json:"dur,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Args     map[string]any `json:"args,omitempty"`
}

// WriteJSON writes the spans so far. One that has not ended is left open.
func (r *Recorder) WriteJSON(w io.Writer) error {
	events, dropped := r.events()
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintf(out, `{"displayTimeUnit":"ns","otherData":{"droppedLaunches":%d},"traceEvents":[`, dropped) // Flush reports errors
	encoder := json.NewEncoder(out)
	for i, e := range events {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

func (r *Recorder) events() (events []event, dropped int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	events = append(events, r.metadata...)
	for _, s := range r.spans {
		e := event{Name: s.name, Phase: "B", Time: micros(s.start.Sub(r.spans[0].start)), Process: s.track.process, Thread: s.track.thread, Args: s.args}
		if !s.end.IsZero() {
			e.Phase, e.Duration = "X", new(micros(s.end.Sub(s.start)))
		}
		if s.err != nil {
			e.Name, e.Args = e.Name+" (failed)", maps.Clone(s.args)
			e.Args["error"] = s.err.Error()
		}
		if events = append(events, e); s.matched.After(s.start) {
			e.Name, e.Phase, e.Duration, e.Args = "waiting for peers", "X", new(micros(s.matched.Sub(s.start))), nil
			events = append(events, e)
		}
	}
	return events, r.dropped
}
