package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/coll"
)

// worker is one goroutine, which drives its ranks through the whole table.
type worker struct {
	*run
	own      []rank
	staging  staging
	lastSeed uint64 // the same in every worker

	group      coll.Group
	groupStart int // where the group's calls lie in each rank's, or -1

	// The first worker reads these once all have finished a measurement.
	elapsed, issuing time.Duration
	samples          []time.Duration // for each iteration, with -I
	sawWrong         bool

	waitEdges atomic.Uint64 // odd during a wait; counted only with -T
}

// rank is a communicator with its two allocations.
type rank struct {
	comm       *coll.Comm
	send, recv coll.Buffer
	calls      []coll.Call // see [batch]
}

func newWorker(r *run, own []rank) *worker {
	return &worker{run: r, own: own, staging: newStaging(r.plan), samples: make([]time.Duration, r.Iterations*r.PerIteration)}
}

func (w *worker) leads() bool { return w == w.workers[0] }

func (w *worker) work(ctx context.Context) error {
	for s := range w.allSeries() {
		if err := w.warmUp(ctx, s); err != nil {
			return err
		}
		for cycle := 0; cycle < w.Cycles || w.Cycles == 0; cycle++ {
			for size := range w.sweep().sizes() {
				if err := w.measureRow(ctx, s, size); err != nil {
					return err
				}
			}
		}
	}
	for i := range w.own {
		w.own[i].calls = nil // or -M would count them against the backend
	}
	return nil
}

func (w *worker) announce(s series, what string) {
	if w.leads() && w.progress != nil {
		w.progress(w.rowsDone, w.rows(), fmt.Sprintf("%s %s %s: %s", w.collective.name, typeNames[s.typ], s.op.name, what))
	}
}

// warmUp writes the buffers and runs sizes that double, out of place.
func (w *worker) warmUp(ctx context.Context, s series) error {
	w.announce(s, "warming up")
	if err := w.fillBuffers(ctx, s); err != nil || w.Warmups == 0 {
		return err
	}
	for size := range (sweep{first: w.MinBytes, last: w.MaxBytes, factor: 2}).sizes() {
		if err := w.repeat(ctx, w.prepare(w.layout(s, size, false), w.Warmups, timedSeed), w.Warmups); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) measureRow(ctx context.Context, s series, size int) error {
	w.announce(s, formatBytes(size))
	row := row{series: s, shape: w.collective.shape(size, s.typ, w.ranks())}
	for column := range row.results {
		inPlace := column == 1
		repeated := inPlace && w.collective.noInPlace
		l := w.layout(s, size, inPlace && !repeated)
		checks := w.Checks
		if repeated {
			checks = 0
		}
		if err := w.measure(ctx, l); err != nil {
			return err
		}
		wrong, err := w.check(ctx, l, checks)
		if err != nil {
			return err
		}
		if w.leads() {
			row.results[column] = w.collect(l, checks > 0, wrong)
		}
	}
	if !w.leads() {
		return nil
	}
	w.rowsDone++
	if w.json != nil {
		if err := w.json.add(row); err != nil {
			return err
		}
	}
	return w.table.add(row)
}

// measure times the iterations of one column. All workers leave it together.
func (w *worker) measure(ctx context.Context, l layout) error {
	b := w.prepare(l, w.Iterations, timedSeed)
	if err := w.steadyData(ctx, b); err != nil {
		return err
	}
	if err := w.repeat(ctx, b, 1); err != nil {
		return err
	}
	if err := w.barrier.wait(); err != nil {
		return err
	}
	if err := w.timedLoop(ctx, b); err != nil {
		return err
	}
	return w.barrier.wait()
}

// timedLoop allocates nothing, and reads the clock between iterations only if asked to.
func (w *worker) timedLoop(ctx context.Context, b *batch) error {
	timesEach := w.Blocking == syncThenBarrier || w.PerIteration == 1
	var sum, last time.Duration
	start := time.Now()
	for i := range w.Iterations {
		if err := w.launch(ctx, b, i); err != nil {
			return err
		}
		if timesEach || i%queueDepth == queueDepth-1 {
			if err := w.drain(ctx); err != nil {
				return err
			}
		}
		if w.Blocking == blockThenBarrier {
			if err := w.barrier.wait(); err != nil {
				return err
			}
		}
		if !timesEach {
			continue
		}
		now := time.Since(start)
		if w.PerIteration == 1 {
			w.samples[i] = now - last
		}
		sum, last = sum+now-last, now
		if w.Blocking == syncThenBarrier {
			if err := w.barrier.wait(); err != nil {
				return err
			}
			last = time.Since(start)
		}
	}
	if timesEach {
		w.issuing, w.elapsed = sum, sum
		return nil
	}
	w.issuing = time.Since(start)
	err := w.drain(ctx)
	w.elapsed = time.Since(start)
	return err
}

// queueDepth is the most iterations that are queued at once, which bounds their memory.
const queueDepth = 1024

// repeat runs n untimed iterations to their end.
func (w *worker) repeat(ctx context.Context, b *batch, n int) error {
	for i := range n {
		if err := w.launch(ctx, b, i); err != nil {
			return err
		}
		if i == n-1 || i%queueDepth == queueDepth-1 {
			if err := w.drain(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) blocks() bool { return w.Blocking == block || w.Blocking == blockThenBarrier }

// drain waits for the iterations that are queued. It notices the end of ctx, which
// a call with no elements does not.
func (w *worker) drain(ctx context.Context) error {
	if !w.blocks() {
		for i := range w.own {
			if err := w.sync(ctx, &w.own[i]); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (w *worker) sync(ctx context.Context, r *rank) error {
	w.markWait()
	defer w.markWait()
	return r.comm.Stream().Sync(ctx)
}
