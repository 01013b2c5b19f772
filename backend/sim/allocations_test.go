//go:build !race

package sim_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// workspace is a rank's buffers: three vectors, each a block for every rank.
type workspace struct {
	*coll.Comm
	ctx          context.Context
	x, y, z      coll.Buffer
	block        int
	sends, recvs []coll.Buffer
	scalar       []float32
	group        coll.Group
}

func newWorkspace(ctx context.Context, c *coll.Comm, block int, onDevice bool) (*workspace, error) {
	n := block * c.Size()
	all := coll.Host(make([]float32, 3*n))
	if onDevice {
		zeros := all
		var err error
		if all, err = c.Device().Alloc(dtype.Float32, 3*n); err != nil {
			return nil, err
		}
		if err := c.Stream().Copy(ctx, all, zeros); err != nil {
			return nil, err
		}
	}
	w := &workspace{Comm: c, ctx: ctx, x: all.Slice(0, n), y: all.Slice(n, 2*n), z: all.Slice(2*n, 3*n), block: block, scalar: []float32{2}}
	for at := 0; at < n; at += block {
		w.sends, w.recvs = append(w.sends, w.x.Slice(at, at+block)), append(w.recvs, w.y.Slice(at, at+block))
	}
	return w, nil
}

// steadyCalls build their calls inline, as a training loop does.
var steadyCalls = map[string]func(w *workspace) error{
	"AllReduce":     func(w *workspace) error { return w.Do(w.ctx, coll.AllReduce(w.x, w.y, coll.Sum)) },
	"in-place Avg":  func(w *workspace) error { return w.Do(w.ctx, coll.AllReduce(w.x, w.x, coll.Avg)) },
	"bias":          func(w *workspace) error { return w.Do(w.ctx, coll.AllReduceWithBias(w.x, w.y, w.z, coll.Max)) },
	"Reduce":        func(w *workspace) error { return w.Do(w.ctx, coll.Reduce(w.x, w.y, coll.Prod, 1)) },
	"ReduceScatter": func(w *workspace) error { return w.Do(w.ctx, coll.ReduceScatter(w.x, w.y.Slice(0, w.block), coll.Min)) },
	"Broadcast":     func(w *workspace) error { return w.Do(w.ctx, coll.Broadcast(w.x, w.y, 1)) },
	"AllGather":     func(w *workspace) error { return w.Do(w.ctx, coll.AllGather(w.sends[0], w.y)) },
	"Gather":        func(w *workspace) error { return w.Do(w.ctx, coll.Gather(w.sends[0], w.y, 1)) },
	"Scatter":       func(w *workspace) error { return w.Do(w.ctx, coll.Scatter(w.x, w.recvs[0], 1)) },
	"AllToAll":      func(w *workspace) error { return w.Do(w.ctx, coll.AllToAll(w.x.As(dtype.Int8), w.y.As(dtype.Int8))) },
	"AllToAllV":     func(w *workspace) error { return w.Do(w.ctx, coll.AllToAllV(w.sends, w.recvs)) },
	"Barrier":       func(w *workspace) error { return w.Barrier(w.ctx) },
	"PreMulSum": func(w *workspace) error {
		return w.Do(w.ctx, coll.AllReduce(w.x, w.y, coll.PreMulSum(coll.Host(w.scalar))))
	},
	"PreMulSum of a buffer": func(w *workspace) error {
		return w.Do(w.ctx, coll.AllReduce(w.x, w.y, coll.PreMulSum(w.z.Slice(0, 1))))
	},
	"to itself": func(w *workspace) error {
		return w.Do(w.ctx, coll.Send(w.x, w.Rank()), coll.Recv(w.y, w.Rank()), coll.Broadcast(w.z, w.z, 0))
	},
	"group": func(w *workspace) error {
		next, previous := (w.Rank()+1)%w.Size(), (w.Rank()+w.Size()-1)%w.Size()
		return w.Do(w.ctx, coll.Send(w.x, next), coll.Recv(w.y, previous), coll.AllReduce(w.z, w.z, coll.Sum))
	},
	"Group": func(w *workspace) error {
		w.group.Reset()
		w.group.Add(w.Comm, w.Stream(), coll.AllReduce(w.x, w.x, coll.Sum), coll.Broadcast(w.y, w.y, 0))
		return w.group.Do(w.ctx)
	},
}

// fewestAllocations returns the allocations of all ranks in the best of some series of calls.
// The runtime allocates now and then, as for a new goroutine; a call that does spoils every series.
func fewestAllocations(w *workspace, call func(*workspace) error) (uint64, error) {
	const series, calls = 30, 4
	var before, after runtime.MemStats
	fewest := []uint64{1 << 60}
	share := coll.Broadcast(coll.Host(fewest), coll.Host(fewest), 0)
	for i := 0; i < series && fewest[0] > 0; i++ {
		if w.Rank() == 0 {
			runtime.ReadMemStats(&before)
		}
		for range calls {
			if err := call(w); err != nil {
				return 0, err
			}
		}
		if w.Rank() == 0 {
			runtime.ReadMemStats(&after)
			fewest[0] = min(fewest[0], after.Mallocs-before.Mallocs)
		}
		if err := w.Do(w.ctx, share); err != nil {
			return 0, err
		}
	}
	return fewest[0], nil
}

var escaped []byte

func TestSteadyDoAllocatesNothing(t *testing.T) {
	for _, tt := range []struct {
		ranks, block int
		onDevice     bool
		options      sim.Options
	}{
		{2, 4, false, sim.Options{}},
		{8, 32, true, sim.Options{}},
		{3, 1 << 18, false, sim.Options{}},
		{4, 1 << 17, true, sim.Options{Algorithm: "allreduce:tree", Channels: 4, RanksPerNode: 1}},
	} {
		t.Run(fmt.Sprintf("%d ranks of %d", tt.ranks, tt.block), func(t *testing.T) {
			b := sim.New(&tt.options)
			count := func(call func(*workspace) error) (n uint64) {
				require.NoError(t, coll.Run(t.Context(), b, tt.ranks, nil, func(ctx context.Context, c *coll.Comm) error {
					w, err := newWorkspace(ctx, c, tt.block, tt.onDevice)
					if err != nil {
						return err
					}
					found, err := fewestAllocations(w, call)
					if c.Rank() == 0 {
						n = found
					}
					return err
				}))
				return n
			}
			for name, call := range steadyCalls {
				assert.Zero(t, count(call), name)
			}
			assert.NotZero(t, count(func(w *workspace) error {
				if w.Rank() == 1 {
					escaped = make([]byte, 64)
				}
				return w.Barrier(w.ctx)
			}), "the count misses another rank's allocation")
		})
	}
}
