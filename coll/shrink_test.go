package coll_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func beginShrink(ctx context.Context, c *coll.Comm, exclude ...int) *pending {
	return begin(func() (*coll.Comm, error) { return c.Shrink(ctx, exclude, coll.ShrinkAbort, nil) })
}

func TestABadShrinkChangesNothing(t *testing.T) {
	inBubble(t, 3, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c := t.Context(), comms[1]
		for detail, exclude := range map[string][]int{
			"is empty": nil, "excludes itself": {0, 1}, "rank 3 is not one": {3}, "rank -1 is not one": {-1}, "rank 2 is excluded twice": {2, 0, 2},
		} {
			assertRefusal(t, beginShrink(ctx, c, exclude...).wait(), coll.ErrInvalidArgument, "Shrink", 1, detail)
		}
		assertFails(t, errorOf(c.Shrink(ctx, []int{0}, 2, nil)), coll.ErrInvalidArgument, "mode 2")
		assertFails(t, errorOf(c.Shrink(ctx, []int{0}, coll.ShrinkAbort, &coll.Config{MaxCTAs: new(0)})), coll.ErrInvalidArgument, "MaxCTAs is 0")
		requireUsable(t, comms)
	})
}

func TestShrinkIdleNeedsWorkToBeWaitedFor(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c := t.Context(), comms[0]
		for _, c := range comms {
			b := upload(t, c, int32(1))
			require.NoError(t, c.Enqueue(ctx, c.Stream(), coll.AllReduce(b, b, coll.Sum)))
		}
		assertFails(t, errorOf(c.Shrink(ctx, []int{1}, coll.ShrinkIdle, nil)), coll.ErrInvalidUsage, "queued work")
		require.NoError(t, c.Stream().Sync(ctx))
		require.NoError(t, errorOf(c.Shrink(ctx, []int{1}, coll.ShrinkIdle, nil)))
		requireUsable(t, comms)
	})
}

func TestRunReportsAFailureAfterShrinkIdle(t *testing.T) {
	err := runRanks(t, 2, func(ctx context.Context, c *coll.Comm) error {
		b := upload(t, c, make([]int32, 1+c.Rank())...)
		return errors.Join(errorOf(c.Shrink(ctx, []int{1 - c.Rank()}, coll.ShrinkIdle, nil)), c.Enqueue(ctx, c.Stream(), coll.AllReduce(b, b, coll.Sum)))
	})
	assert.ErrorIs(t, err, coll.ErrMismatch)
}

func TestShrinkAbortWakesAPeerAndBlamesTheExcluded(t *testing.T) {
	inBubble(t, 3, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		stuck := beginCall(func() error { return comms[2].Barrier(ctx) })
		first := beginShrink(ctx, comms[0], 1)
		assertBlames(t, stuck.wait(), coll.ErrRemote, 1)
		requireUsable(t, made(t, first, beginShrink(ctx, comms[2], 1)))
		assert.ErrorIs(t, comms[0].Err(), coll.ErrAborted)
	})
}

func TestSurvivorsThatDisagreeAllFailAndCanRetry(t *testing.T) {
	for field, odd := range map[string]func(context.Context, *coll.Comm) (*coll.Comm, error){
		"exclusion": func(ctx context.Context, c *coll.Comm) (*coll.Comm, error) {
			return c.Shrink(ctx, []int{3, 4}, coll.ShrinkAbort, nil)
		},
		"mode": func(ctx context.Context, c *coll.Comm) (*coll.Comm, error) {
			return c.Shrink(ctx, []int{4}, coll.ShrinkIdle, nil)
		},
	} {
		inBubble(t, 5, nil, func(t *testing.T, comms []*coll.Comm) {
			ctx := t.Context()
			for _, p := range []*pending{
				beginShrink(ctx, comms[0], 4), begin(func() (*coll.Comm, error) { return odd(ctx, comms[1]) }), beginShrink(ctx, comms[2], 4),
			} {
				assertFails(t, p.wait(), coll.ErrMismatch, field)
			}
			requireUsable(t, made(t, beginShrink(ctx, comms[2], 3, 4), beginShrink(ctx, comms[1], 3, 4), beginShrink(ctx, comms[0], 3, 4)))
		})
	}
}

func TestShrinkIsRetriedAfterAFurtherLoss(t *testing.T) {
	inBubble(t, 4, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		waiting := beginShrink(ctx, comms[0], 1)
		require.NoError(t, comms[2].Abort())
		assertBlames(t, waiting.wait(), coll.ErrRemote, 2)
		retry := beginShrink(ctx, comms[0], 1, 2)
		assertBlames(t, beginShrink(ctx, comms[3], 1).wait(), coll.ErrRemote, 2)
		requireUsable(t, made(t, retry, beginShrink(ctx, comms[3], 2, 1)))
	})
}

func TestSurvivorsAgreeOnWhoNeverCame(t *testing.T) {
	inBubble(t, 4, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		hasty, patient := beginShrink(short, comms[0], 1), beginShrink(ctx, comms[3], 1)
		assertBlames(t, hasty.wait(), context.DeadlineExceeded, 2)
		assertBlames(t, patient.wait(), coll.ErrRemote, 2)
		requireUsable(t, made(t, beginShrink(ctx, comms[0], 1, 2), beginShrink(ctx, comms[3], 1, 2)))
	})
}

func TestAWatchdogEndsAShrink(t *testing.T) {
	inBubble(t, 4, nil, func(t *testing.T, comms []*coll.Comm) {
		own, peer := beginShrink(t.Context(), comms[0], 3), beginShrink(t.Context(), comms[1], 3)
		require.NoError(t, comms[0].Abort())
		assertFails(t, own.wait(), coll.ErrAborted, "rank 0 aborted")
		assertBlames(t, peer.wait(), coll.ErrRemote, 0)
	})
}

func TestShrinkAgainstACollectiveIsADeadlock(t *testing.T) {
	inBubble(t, 3, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		shrink := begin(func() (*coll.Comm, error) { return comms[0].Shrink(ctx, []int{2}, coll.ShrinkIdle, nil) })
		assertFails(t, comms[1].Barrier(ctx), coll.ErrDeadlock, "Shrink")
		require.NoError(t, comms[1].Close())
		assert.ErrorIs(t, shrink.wait(), coll.ErrRemote)
	})
}

// survive shrinks by whichever ranks the errors name, until a Shrink succeeds.
func survive(ctx context.Context, c *coll.Comm, err error) (*coll.Comm, error) {
	var lost []int
	for e := (*coll.Error)(nil); errors.As(err, &e) && ctx.Err() == nil; {
		if errors.Is(err, coll.ErrRemote) {
			lost = slices.Compact(slices.Sorted(slices.Values(append(lost, e.Ranks...))))
		}
		var next *coll.Comm
		if next, err = c.Shrink(ctx, lost, coll.ShrinkAbort, nil); err == nil {
			return next, nil
		}
	}
	return nil, err
}

func TestSurvivorsConvergeWhateverTheTiming(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			const size = 6
			random := rand.New(rand.NewPCG(seed, 0))
			victims, delays := random.Perm(size)[:1+random.IntN(3)], random.Perm(size)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			assert.NoError(t, coll.Run(ctx, sim.New(nil), size, nil, func(ctx context.Context, c *coll.Comm) error {
				time.Sleep(time.Duration(delays[c.Rank()] / 2))
				if slices.Contains(victims, c.Rank()) {
					return c.Abort()
				}
				next, err := survive(ctx, c, c.Barrier(ctx))
				if err != nil {
					return err
				}
				assert.Equal(t, size-len(victims), next.Size())
				return next.Barrier(ctx)
			}), "seed %d", seed)
		})
	}
}

func TestSplitAfterRevoke(t *testing.T) {
	inBubble(t, 3, &coll.Config{SplitShare: new(true)}, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		stuck := beginCall(func() error { return comms[0].Barrier(ctx) })
		require.NoError(t, comms[0].Revoke())
		assertFails(t, stuck.wait(), coll.ErrAborted, "revoked")
		assertBlames(t, errorOf(comms[1].Split(ctx, 0, 0, nil)), coll.ErrRemote, 0)
		onAll(t, comms[1:], (*coll.Comm).Revoke)
		for _, err := range []error{comms[0].Finalize(ctx), comms[0].Suspend(ctx), errorOf(comms[0].NewGrowID()), errorOf(comms[0].Grow(ctx, 4, nil))} {
			assertFails(t, err, coll.ErrInvalidUsage, "was revoked")
		}
		first, second := splitAll(t, comms), splitAll(t, comms)
		onAll(t, first, func(c *coll.Comm) error { return c.Suspend(ctx) }) // so it shares nothing

		waiting := begin(func() (*coll.Comm, error) { return comms[1].Split(ctx, 0, 0, nil) })
		require.NoError(t, comms[2].Abort())
		assertBlames(t, waiting.wait(), coll.ErrRemote, 2)
		requireUsable(t, second)
	})
}
