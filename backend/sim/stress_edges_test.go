package sim_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestRanksThatShareGoMemoryRaceIfOneWritesIt(t *testing.T) {
	const size = 3
	own := func(n int) coll.Buffer { return coll.Host(make([]int32, n)) }
	list := func(middle coll.Buffer) []coll.Buffer { return []coll.Buffer{own(1), middle, own(1)} }
	for _, tt := range []struct {
		name  string
		calls func(rank int, shared coll.Buffer) []coll.Call
		ranks []int // at fault
	}{
		{"one slice in place", func(_ int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.AllReduce(s, s, coll.Sum)}
		}, []int{0, 1}},
		{"outputs that share one element", func(r int, s coll.Buffer) []coll.Call {
			from := []int{0, 5, 4}[r]
			return []coll.Call{coll.Broadcast(own(2), s.Slice(from, from+2), 0)}
		}, []int{1, 2}},
		{"the root's output is another's input", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.Gather([]coll.Buffer{s.Slice(2, 3), own(1), own(1)}[r], s.Slice(0, size), 2)}
		}, []int{0, 2}},
		{"an input spans its own output and another's", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.ReduceScatter([]coll.Buffer{s.Slice(0, size), own(size), own(size)}[r], s.Slice(2*r, 2*r+1), coll.Sum)}
		}, []int{0, 1}},
		{"a bias is another's output", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.AllReduceWithBias(own(1), s.Slice(r, r+1), s.Slice(2+r/2, 3+r/2), coll.Sum)}
		}, []int{0, 2}},
		{"a listed input is another's output", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.AllToAllV(list(s.Slice(r+2, r+3)), list(s.Slice(r, r+1)))}
		}, []int{0, 2}},
		{"a transfer onto itself", func(r int, s coll.Buffer) []coll.Call {
			return [][]coll.Call{nil, {coll.Recv(s, 2)}, {coll.Send(s, 1)}}[r]
		}, []int{1, 2}},
		{"a shared input", func(_ int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.AllReduce(s, own(s.Len()), coll.Sum)}
		}, nil},
		{"neighbouring slices in place", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.AllReduce(s.Slice(2*r, 2*r+2), s.Slice(2*r, 2*r+2), coll.Sum)}
		}, nil},
		{"an output that only the root uses", func(_ int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.Reduce(own(s.Len()), s, coll.Sum, 1)}
		}, nil},
		{"a rank's transfer to itself", func(r int, s coll.Buffer) []coll.Call {
			return []coll.Call{coll.Send(s.Slice(r, r+1), r), coll.Recv(s.Slice(r, r+1), r)}
		}, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			shared, errs := own(8), make([]error, size)
			require.NoError(t, coll.Run(t.Context(), sim.New(nil), size, nil, func(ctx context.Context, c *coll.Comm) error {
				errs[c.Rank()] = c.Do(ctx, tt.calls(c.Rank(), shared)...)
				return nil
			}))
			if tt.ranks == nil {
				require.NoError(t, errors.Join(errs...))
			}
			for _, rank := range tt.ranks {
				var e *coll.Error
				require.ErrorAs(t, errs[rank], &e)
				assert.Equal(t, coll.ErrRace, e.Class)
				assert.Equal(t, tt.ranks, e.Ranks)
				assert.Len(t, e.Accesses, 2)
			}
		})
	}
}

func TestClosingADeviceEndsItsWaitForAnothersEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		comms, err := coll.InitAll(ctx, sim.New(nil), 2, nil)
		require.NoError(t, err)
		busy, err := newPipeline(ctx, comms[0], 1)
		require.NoError(t, err)
		release, err := busy.hold(busy.side)
		defer release()
		waiting := comms[1].Stream()
		require.NoError(t, errors.Join(err, busy.side.Record(ctx, busy.event), waiting.Wait(ctx, busy.event)))
		go func() {
			synctest.Wait()
			assert.NoError(t, comms[1].Device().Close())
		}()
		require.ErrorIs(t, waiting.Sync(ctx), coll.ErrAborted)
	})
}

// The cycle closes when the put's job ends, with no call or launch beginning or ending.
func TestADeadlockThatFollowsALargePutIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 1 << 18
		err := coll.Run(t.Context(), sim.New(nil), 2, nil, func(ctx context.Context, c *coll.Comm) error {
			buf, err := c.Device().AllocForWindow(dtype.Int32, count)
			if err != nil {
				return err
			}
			w, err := c.RegisterWindow(ctx, buf, coll.WindowSymmetric)
			if err != nil {
				return err
			}
			if c.Rank() == 1 {
				return c.Do(ctx, coll.WaitSignal(0, 2))
			}
			synctest.Wait()
			return c.Do(ctx, coll.PutSignal(buf, 1, w, 0), coll.Send(coll.Buffer{}, 1))
		})
		require.ErrorIs(t, err, coll.ErrDeadlock)
	})
}

func TestManySyncsThatShareADeadlineAllNameTheMissingRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, late = 100, 7
		shared, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, coll.Run(t.Context(), sim.New(nil), size, nil, func(ctx context.Context, c *coll.Comm) error {
			p, err := newPipeline(ctx, c, 1)
			if err != nil {
				return err
			}
			if c.Rank() == late {
				time.Sleep(time.Minute)
			}
			if err := p.reduce(p.side, 0); err != nil || c.Rank()%3 == late%3 {
				return errors.Join(err, p.side.Sync(ctx)) // these outlast the others' deadline
			}
			var e *coll.Error
			if assert.ErrorAs(t, p.side.Sync(shared), &e) {
				assert.ErrorIs(t, e, context.DeadlineExceeded)
				assert.Equal(t, c.Rank(), e.Rank)
				assert.Equal(t, []int{late}, e.Ranks)
			}
			return nil
		}))
	})
}
