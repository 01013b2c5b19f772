// Package bench times and checks collectives as nccl-tests 2.19.6 does, and reports
// in its formats. It leaves the choice of backend and the command line to its caller.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// Progress is told how many rows of the table are done, and what comes next.
// A total of 0 is unknown. It is never called while a clock runs.
type Progress func(done, total int, next string)

// Run measures a collective on b and writes the table to out, a row at a time.
// It writes nothing until the ranks have started and have their buffers.
// The error matches [ErrFailed] if the run finished but failed a check.
func Run(ctx context.Context, b coll.Backend, o Options, out io.Writer, progress Progress) (err error) {
	p, err := newPlan(o, b.Info())
	if err != nil {
		return err
	}
	r := &run{plan: p, barrier: newBarrier(p.Threads), progress: progress, table: table{plan: p, out: out}}
	defer func() { err = errors.Join(err, r.closeDevices()) }()
	if err := r.start(ctx, b); err != nil {
		return err
	}
	if p.JSONFile != "" {
		if r.json, err = createJSONReport(p, r.devices); err != nil {
			return err
		}
	}
	err = r.report(ctx)
	if r.json != nil {
		err = cmp.Or(err, r.json.close(r.summary, err))
	}
	return cmp.Or(err, r.summary.verdict())
}

// run is the state that the workers share.
type run struct {
	*plan
	devices []*coll.Device
	workers []*worker
	barrier *barrier

	// Only the first worker uses the rest while they run.
	progress Progress
	table    table
	json     *jsonReport
	summary  summary
	memory   memoryUse
	rowsDone int
}

// start connects the ranks and allocates their buffers.
func (r *run) start(ctx context.Context, b coll.Backend) error {
	before := r.liveHeap()
	comms, err := r.connect(ctx, b)
	if err != nil {
		return err
	}
	r.memory = memoryUse{start: (r.liveHeap() - before) / r.ranks(), buffers: 2 * r.bufferBytes()}
	ranks, err := r.allocate(ctx, comms)
	if err != nil {
		return fmt.Errorf("each rank needs two buffers of %s; lower -e, -m or the number of ranks (%d): %w", formatBytes(r.bufferBytes()), r.ranks(), err)
	}
	for t := range r.Threads {
		r.workers = append(r.workers, newWorker(r, ranks[t*r.GPUs:][:r.GPUs]))
	}
	return nil
}

func (r *run) allocate(ctx context.Context, comms []*coll.Comm) (ranks []rank, err error) {
	if err := r.probeMemory(); err != nil {
		return nil, err
	}
	ranks = make([]rank, len(comms))
	for i, c := range comms {
		ranks[i].comm = c
		for _, buffer := range []*coll.Buffer{&ranks[i].send, &ranks[i].recv} {
			if *buffer, err = c.Device().Alloc(dtype.Uint8, r.bufferBytes()); err != nil || ctx.Err() != nil {
				return nil, cmp.Or(err, ctx.Err())
			}
		}
	}
	return ranks, nil
}

// probeMemory asks for all of a large run's memory at once. Simulated devices share
// the machine's, and buffer after buffer would fill it before one was refused.
func (r *run) probeMemory() error {
	const large = 1 << 30
	buffers := 2 * r.ranks()
	total := min(r.bufferBytes(), math.MaxInt/buffers) * buffers
	if !r.simulated() || total < large {
		return nil
	}
	probe, err := r.devices[0].Alloc(dtype.Uint8, total)
	if err == nil {
		err = probe.Free()
		runtime.GC() // so that the buffers take the probe's pages
	}
	return err
}

func (r *run) connect(ctx context.Context, b coll.Backend) ([]*coll.Comm, error) {
	config := new(coll.Config)
	if r.CTAPolicy != unsetPolicy {
		config.CTAPolicy = &r.CTAPolicy
	}
	if r.ParallelInit == 0 && r.firstDevice == 0 {
		comms, err := coll.InitAll(ctx, b, r.ranks(), config)
		for _, c := range comms {
			r.devices = append(r.devices, c.Device())
		}
		return comms, err
	}
	for i := range r.ranks() {
		device, err := coll.OpenDevice(b, r.firstDevice+i)
		if err != nil {
			return nil, err
		}
		r.devices = append(r.devices, device)
	}
	id, err := coll.NewID(b)
	if err != nil {
		return nil, err
	}
	comms := make([]*coll.Comm, r.ranks())
	joining, ctx := errgroup.WithContext(ctx)
	for i, device := range r.devices {
		joining.Go(func() (err error) {
			comms[i], err = coll.Init(ctx, device, id, i, len(comms), config)
			return err
		})
	}
	return comms, joining.Wait()
}

func (r *run) closeDevices() (err error) {
	for _, device := range r.devices {
		err = cmp.Or(err, device.Close())
	}
	return err
}

// report runs the workers between the table's preamble and its footer.
func (r *run) report(ctx context.Context) error {
	r.summary.minBandwidth = r.minBandwidth
	if err := r.table.begin(r.devices, r.json); err != nil {
		return err
	}
	before := r.liveHeap()
	if err := r.work(ctx); err != nil {
		return err
	}
	r.memory.calls = (r.liveHeap() - before) / r.ranks()
	r.summary.complete = true
	return r.table.end(r.summary, r.memory)
}

// work runs every worker to its end. The first failure stops the others.
func (r *run) work(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if r.Timeout > 0 {
		go r.watch(ctx, stop)
	}
	context.AfterFunc(ctx, func() { r.barrier.abandon(context.Cause(ctx)) })
	var workers errgroup.Group
	for _, w := range r.workers {
		workers.Go(func() error {
			err := w.work(ctx)
			if err != nil {
				stop(err)
			}
			return err
		})
	}
	if workers.Wait() != nil {
		return context.Cause(ctx)
	}
	return nil
}

// memoryUse is a rank's share of memory, in bytes, by what took it.
type memoryUse struct{ start, buffers, calls int }

// liveHeap returns the bytes that the process holds, or 0 if nobody asked.
func (r *run) liveHeap() int {
	if r.MemoryReport == 0 {
		return 0
	}
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only in the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
