package sim_test

import (
	"context"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// watchMemory samples what the Go runtime holds of the machine's memory, stacks
// included, until the function that it returns gives the peak in bytes.
func watchMemory() (stop func() uint64) {
	var (
		peak    uint64
		watcher sync.WaitGroup
	)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	done := make(chan struct{})
	watcher.Go(func() {
		for over := false; !over; {
			select {
			case <-done:
				over = true
			case <-time.After(time.Millisecond):
			}
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
		}
	})
	return func() uint64 {
		close(done)
		watcher.Wait()
		return peak
	}
}

// BenchmarkStartup starts ranks on a new backend, all-reduces 1 KiB and closes.
func BenchmarkStartup(b *testing.B) {
	for _, ranks := range []int{4096, 16384} {
		b.Run(fmt.Sprint("ranks=", ranks), func(b *testing.B) {
			debug.FreeOSMemory()
			stop := watchMemory()
			defer func() { b.ReportMetric(float64(stop())/(1<<20), "peak-MiB") }()
			for b.Loop() {
				require.NoError(b, coll.Run(b.Context(), sim.New(nil), ranks, nil, func(ctx context.Context, c *coll.Comm) error {
					values := slices.Repeat([]float32{1}, 256)
					err := c.Do(ctx, coll.AllReduce(coll.Host(values), coll.Host(values), coll.Sum))
					if low, high := slices.Min(values), slices.Max(values); err == nil && (low != float32(ranks) || high != low) {
						err = fmt.Errorf("sums are %v to %v, want %d", low, high, ranks)
					}
					return err
				}))
			}
		})
	}
}
