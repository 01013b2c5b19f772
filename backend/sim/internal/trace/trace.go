// Package trace records what streams ran, and writes it in Chrome's trace event format.
package trace

import (
	"cmp"
	"sync"
	"time"
)

// MaxSpans bounds a Recorder. Later launches are only counted.
const MaxSpans = 1 << 18

// Launch describes one device's share of a launch.
type Launch struct {
	Device any // an identity
	Rank   int // the device's number
	Tracks []Track
	Name   string
	Calls  []string
	Site   string
	// Matches is how many of its calls wait for a peer.
	Matches int
}

// Track is a line of the picture.
type Track struct {
	Stream any // an identity
	Name   string
}

// Span is a launch that has started.
type Span struct {
	process             int
	threads             []int
	name, site          string
	calls               []string
	unmatched           int
	start, matched, end time.Time
	err                 error
}

// Recorder collects spans. The zero value is ready, and safe for concurrent use.
type Recorder struct {
	limit int // replaces MaxSpans, if set

	mu        sync.Mutex
	spans     []*Span
	dropped   int
	processes map[any]int
	threads   map[any]int
	metadata  []event
}

// Begin starts the span that describe describes. Past MaxSpans it only counts, and
// returns nil, which Match and End accept.
func (r *Recorder) Begin(describe func() Launch) *Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.spans) == cmp.Or(r.limit, MaxSpans) {
		r.dropped++
		return nil
	}
	if r.threads == nil {
		r.processes, r.threads = make(map[any]int), make(map[any]int)
	}
	l := describe()
	s := &Span{process: r.process(&l), name: l.Name, site: l.Site, calls: l.Calls, unmatched: l.Matches, start: time.Now()}
	for _, track := range l.Tracks {
		s.threads = append(s.threads, r.thread(s.process, track))
	}
	r.spans = append(r.spans, s)
	return s
}

func (r *Recorder) process(l *Launch) int {
	process, known := r.processes[l.Device]
	if !known {
		process = len(r.processes) + 1
		r.processes[l.Device] = process
		r.metadata = append(r.metadata, processNames(process, l.Rank)...)
	}
	return process
}

// firstThread keeps thread numbers apart from process numbers, which viewers would take for main threads.
const firstThread = 1 << 20

func (r *Recorder) thread(process int, track Track) int {
	thread, known := r.threads[track.Stream]
	if !known {
		thread = firstThread + len(r.threads)
		r.threads[track.Stream] = thread
		r.metadata = append(r.metadata, threadName(process, thread, track.Name))
	}
	return thread
}

// Match notes that one of the span's calls has found its peers.
func (r *Recorder) Match(s *Span) {
	r.update(s, func() { s.unmatched, s.matched = s.unmatched-1, time.Now() })
}

// End ends a span.
func (r *Recorder) End(s *Span, err error) { r.update(s, func() { s.end, s.err = time.Now(), err }) }

func (r *Recorder) update(s *Span, change func()) {
	if s != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		change()
	}
}
