package coll_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func TestAContextThatEndsRevokesTheCommunicator(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *coll.Comm) error{
		"AllReduce": func(ctx context.Context, c *coll.Comm) error { return sumRanks(ctx, c, 1) },
		"Recv":      func(ctx context.Context, c *coll.Comm) error { return c.Do(ctx, coll.Recv(floats(1), 1)) },
		"Barrier":   func(ctx context.Context, c *coll.Comm) error { return c.Barrier(ctx) },
		"Split":     func(ctx context.Context, c *coll.Comm) error { return errorOf(c.Split(ctx, 0, 0, nil)) },
		"Finalize":  func(ctx context.Context, c *coll.Comm) error { return c.Finalize(ctx) },
	} {
		for _, patience := range []time.Duration{0, time.Minute} {
			t.Run(fmt.Sprint(name, " after ", patience), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					b := sim.New(nil)
					comms, bystanders := initAll(t, b, 2), initAll(t, b, 2)
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					err := wait(ctx, comms[0])
					assertRefusal(t, err, coll.ErrAborted, name, 0, "")
					assert.ErrorIs(t, err, context.DeadlineExceeded)
					if patience > 0 {
						assert.ErrorContains(t, err, "rank 1")
					}
					assert.ErrorIs(t, comms[0].Err(), context.DeadlineExceeded)
					assertRefusal(t, comms[0].Barrier(t.Context()), coll.ErrAborted, "Barrier", 0, "revoked")
					assertRefusal(t, comms[1].Barrier(t.Context()), coll.ErrRemote, "Barrier", 1, "rank 0")
					assert.NoError(t, errors.Join(comms[0].Close(), comms[1].Abort()))
					requireUsable(t, bystanders)
				})
			})
		}
	}
}

// Each rank overwrites its buffers as soon as Do returns. The race detector reports
// a peer that is still inside them, and without it the check after Run may.
func TestAStoppedCallLetsGoOfItsBuffers(t *testing.T) {
	const ranks, count = 3, 1 << 19
	var buffers [ranks][2][]int64
	for rank := range buffers {
		buffers[rank] = [2][]int64{make([]int64, count), make([]int64, count)}
	}
	for round := range 16 {
		b, abort := sim.New(&sim.Options{Stepped: round%2 == 1}), round/2%2 == 1
		var stoppers sync.WaitGroup
		err := coll.Run(t.Context(), b, ranks, nil, func(ctx context.Context, c *coll.Comm) error {
			send, recv := buffers[c.Rank()][0], buffers[c.Rank()][1]
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for i := range send {
				send[i] = 1
			}
			err := c.Barrier(ctx)
			if c.Rank() == round%ranks {
				stoppers.Go(func() {
					time.Sleep(time.Duration(round) * 100 * time.Microsecond) // any moment is right
					if !abort {
						cancel()
					} else {
						assert.NoError(t, c.Abort())
					}
				})
			}
			for err == nil {
				err = c.Do(ctx, coll.AllReduce(coll.Host(send), coll.Host(recv), coll.Sum))
			}
			clear(recv)
			send[0], send[count-1] = 2, 2
			return err
		})
		stoppers.Wait()
		require.ErrorIs(t, err, coll.ErrAborted)
		require.ErrorIs(t, err, coll.ErrRemote)
		require.Equal(t, !abort, errors.Is(err, context.Canceled), err)
		for rank := range buffers {
			for i, v := range buffers[rank][1] {
				if v != 0 {
					t.Fatalf("round %d: element %d of rank %d was written after Do returned", round, i, rank)
				}
			}
		}
	}
}

func TestCloseAndAbortRepeatFromAnyGoroutine(t *testing.T) {
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			comms := initAll(t, sim.New(nil), 3)
			var all sync.WaitGroup
			all.Go(func() { assert.ErrorIs(t, sumRanks(t.Context(), comms[0], 1), coll.ErrAborted) })
			all.Go(func() {
				assertRefusal(t, sumRanks(t.Context(), comms[1], 1), coll.ErrRemote, "AllReduce", 1, "rank 0")
			})
			synctest.Wait()
			for range 3 {
				for _, end := range []func() error{comms[0].Close, comms[0].Abort, comms[0].Device().Close} {
					all.Go(func() { assert.NoError(t, end()) })
				}
			}
			all.Wait()
			assert.ErrorIs(t, comms[0].Err(), coll.ErrAborted)
			assertRefusal(t, comms[2].Barrier(t.Context()), coll.ErrRemote, "Barrier", 2, "rank 0")
		})
	}
}

func TestAnEndedCommunicatorRefusesCalls(t *testing.T) {
	ctx := t.Context()
	for _, tt := range []struct {
		end          func(*coll.Comm) error
		class, async error
		detail       string
	}{
		{(*coll.Comm).Close, coll.ErrInvalidUsage, nil, "closed"},
		{(*coll.Comm).Abort, coll.ErrAborted, coll.ErrAborted, "aborted"},
		{func(c *coll.Comm) error { return c.Finalize(ctx) }, coll.ErrInvalidUsage, nil, "finalized at revoke_test.go:"},
	} {
		c := initAll(t, sim.New(nil), 1)[0]
		require.NoError(t, tt.end(c))
		assertRefusal(t, sumRanks(ctx, c, 1), tt.class, "AllReduce", 0, tt.detail)
		assertRefusal(t, c.Enqueue(ctx, c.Stream()), tt.class, "Enqueue", 0, tt.detail)
		assertRefusal(t, errorOf(c.Split(ctx, 0, 0, nil)), tt.class, "Split", 0, tt.detail)
		assertRefusal(t, c.Finalize(ctx), tt.class, "Finalize", 0, tt.detail)
		assert.ErrorIs(t, c.Err(), tt.async)
		assert.NoError(t, c.Close())
	}
}
