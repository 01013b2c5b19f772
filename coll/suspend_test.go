package coll_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func TestASuspendedCommunicatorTakesNoCalls(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c := t.Context(), comms[1]
		assertRefusal(t, c.Resume(ctx), coll.ErrInvalidUsage, "Resume", 1, "not suspended")
		onAll(t, comms, func(c *coll.Comm) error { return c.Suspend(ctx) })
		for _, err := range []error{
			c.Suspend(ctx), c.Barrier(ctx), c.Do(ctx, coll.Send(floats(1), 0)), c.Do(ctx, coll.Signal(0)), errorOf(c.Split(ctx, 0, 0, nil)),
			errorOf(c.Shrink(ctx, []int{0}, coll.ShrinkAbort, nil)), errorOf(c.Grow(ctx, 3, nil)), errorOf(c.RegisterWindow(ctx, windowOf(t, c, 1), 0)),
		} {
			assertFails(t, err, coll.ErrInvalidUsage, "is suspended")
		}
		onAll(t, comms, func(c *coll.Comm) error { return c.Resume(ctx) })
		requireUsable(t, comms)
	})
}

func TestSuspendIsACollective(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		suspend := beginCall(func() error { return comms[0].Suspend(t.Context()) })
		assertFails(t, comms[1].Barrier(t.Context()), coll.ErrMismatch, "Suspend")
		assertFails(t, suspend.wait(), coll.ErrMismatch, "Barrier")
	})
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		onAll(t, comms, func(c *coll.Comm) error { return c.Suspend(t.Context()) })
		require.NoError(t, comms[0].Abort())
		assertBlames(t, comms[1].Resume(t.Context()), coll.ErrRemote, 0)
		requireUsable(t, made(t, beginShrink(t.Context(), comms[1], 0)))
	})
}

func TestSuspendDrainsTheDevice(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, comms []*coll.Comm) {
		release := stall(t, extraStream(t, comms[0]))
		suspend := beginCall(func() error { return comms[0].Suspend(t.Context()) })
		assert.True(t, suspend.blocked())
		release()
		assert.NoError(t, suspend.wait())
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSuspendReleasesWhatMemStatsPromises(t *testing.T) {
	const size = 1024
	var before, after, promised int
	rank := func(ctx context.Context, c *coll.Comm) error {
		// Rank 0 measures while the others wait for it in their next call.
		measure := func(heap *int) coll.MemStats {
			synctest.Wait()
			stats, err := c.MemStats()
			assert.NoError(t, err)
			*heap = liveHeap()
			return stats
		}
		sum := []float32{1}
		assert.NoError(t, c.Do(ctx, coll.AllReduce(coll.Host(sum), coll.Host(sum), coll.Sum), coll.Reduce(floats(1), floats(1), coll.Sum, 0)))
		assert.NoError(t, c.Barrier(ctx))
		if c.Rank() == 0 {
			promised = size * measure(&before).Suspendable
		}
		if assert.NoError(t, c.Suspend(ctx)); c.Rank() == 0 {
			stats := measure(&after)
			assert.Equal(t, coll.MemStats{Persistent: stats.Total(), Suspended: true}, stats)
		}
		assert.NoError(t, c.Resume(ctx))
		err := c.Do(ctx, coll.AllReduce(coll.Host(sum), coll.Host(sum), coll.Sum))
		assert.EqualValues(t, size*size, sum[0])
		return err
	}
	synctest.Test(t, func(t *testing.T) { require.NoError(t, coll.Run(t.Context(), sim.New(nil), size, nil, rank)) })
	t.Logf("promised %d bytes, and the heap went from %d to %d", promised, before, after)
	assert.Greater(t, promised, 100*size)
	assert.Greater(t, before-after, promised*3/4)
}

func TestChildrenShareResourcesOnRequest(t *testing.T) {
	shrinkIdle := func(t *testing.T, comms []*coll.Comm) []*coll.Comm {
		return made(t, beginEach(comms[:2], func(c *coll.Comm) (*coll.Comm, error) { return c.Shrink(t.Context(), []int{2}, coll.ShrinkIdle, nil) })...)
	}
	shrinkAbort := func(t *testing.T, comms []*coll.Comm) []*coll.Comm {
		return made(t, beginShrink(t.Context(), comms[0], 2), beginShrink(t.Context(), comms[1], 2))
	}
	for name, tt := range map[string]struct {
		cfg    coll.Config
		derive func(*testing.T, []*coll.Comm) []*coll.Comm
		shares bool
	}{
		"Split":                    {coll.Config{SplitShare: new(true)}, splitAll, true},
		"Split, with ShrinkShare":  {coll.Config{ShrinkShare: new(true)}, splitAll, false},
		"ShrinkIdle":               {coll.Config{ShrinkShare: new(true)}, shrinkIdle, true},
		"Shrink, with SplitShare":  {coll.Config{SplitShare: new(true)}, shrinkIdle, false},
		"ShrinkAbort never shares": {coll.Config{ShrinkShare: new(true)}, shrinkAbort, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 3, &tt.cfg, func(t *testing.T, comms []*coll.Comm) {
				children := tt.derive(t, comms)
				requireUsable(t, children)
				if tt.shares {
					assertFails(t, comms[0].Suspend(t.Context()), coll.ErrInvalidUsage, "shares resources")
					assertFails(t, children[0].Suspend(t.Context()), coll.ErrInvalidUsage, "shares resources")
				}
				if require.NoError(t, comms[0].Abort()); tt.shares {
					assertFails(t, children[0].Err(), coll.ErrAborted, "shares its resources")
				} else {
					requireUsable(t, children)
				}
			})
		})
	}
}

func TestSharingEndsWithTheChild(t *testing.T) {
	inBubble(t, 2, &coll.Config{SplitShare: new(true)}, func(t *testing.T, comms []*coll.Comm) {
		onAll(t, splitAll(t, comms), (*coll.Comm).Close)
		onAll(t, comms, func(c *coll.Comm) error { return c.Suspend(t.Context()) })
	})
}
