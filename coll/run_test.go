package coll_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

var errOwn = errors.New("the rank's own error")

// sumRanks all-reduces rank+1 in each of count elements, and checks the result.
func sumRanks(ctx context.Context, c *coll.Comm, count int) error {
	values := slices.Repeat([]int32{int32(c.Rank() + 1)}, count)
	if err := c.Do(ctx, coll.AllReduce(coll.Host(values), coll.Host(values), coll.Sum)); err != nil {
		return err
	}
	want := int32(c.Size() * (c.Size() + 1) / 2)
	if at := slices.IndexFunc(values, func(v int32) bool { return v != want }); at >= 0 {
		return fmt.Errorf("element %d is %d, want %d", at, values[at], want)
	}
	return nil
}

func TestEightRanksSumTo36(t *testing.T) {
	sums := make([]int32, 8)
	require.NoError(t, runRanks(t, 8, func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.AllReduce(coll.Host([]int32{int32(c.Rank() + 1)}), coll.Host(sums).Slice(c.Rank(), c.Rank()+1), coll.Sum))
	}))
	assert.Equal(t, slices.Repeat([]int32{36}, 8), sums)
}

func TestRunDrainsARankThatReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		received := []int32{0}
		assert.NoError(t, runRanks(t, 2, func(ctx context.Context, c *coll.Comm) error {
			if c.Rank() == 1 {
				time.Sleep(time.Hour)
				return c.Do(ctx, coll.Recv(coll.Host(received), 0))
			}
			s, err := c.Device().NewStream()
			return errors.Join(err, c.Enqueue(ctx, s, coll.Send(upload[int32](t, c, 42), 1)), s.Close())
		}))
		assert.Equal(t, []int32{42}, received)
	})
}

func TestRunReportsQueuedWorkThatFails(t *testing.T) {
	err := runRanks(t, 2, func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return nil
		}
		return c.Enqueue(ctx, c.Stream(), coll.Send(upload[int32](t, c, 42), 0))
	})
	assertRefusal(t, err, coll.ErrRemote, "Send", 1, "rank 0, which returned")
}

func TestRunLeadsWithTheRootCause(t *testing.T) {
	for _, tt := range []struct {
		name    string
		fail    func() error
		wrapped bool
		want    string
	}{
		{"error", func() error { return errOwn }, true, "rank 2: " + errOwn.Error()},
		{"panic with an error", func() error { panic(errOwn) }, true, "rank 2: panic: " + errOwn.Error()},
		{"panic", func() error { panic("boom") }, false, "rank 2: panic: boom"},
		{"Goexit", func() error { runtime.Goexit(); return nil }, false, "rank 2: its goroutine exited"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			err := runRanks(t, 4, func(ctx context.Context, c *coll.Comm) error {
				if c.Rank() == 2 {
					return tt.fail()
				}
				err := c.Barrier(ctx)
				if e := (*coll.Error)(nil); assert.ErrorAs(t, err, &e) {
					assert.Equal(t, []int{2}, e.Ranks)
				}
				assert.NoError(t, ctx.Err(), "Run cancels nobody")
				return err
			})
			require.ErrorIs(t, err, coll.ErrRemote)
			assert.True(t, strings.HasPrefix(err.Error(), tt.want), err)
			assert.Equal(t, tt.wrapped, errors.Is(err, errOwn))
			assert.Equal(t, strings.Contains(tt.want, "panic"), strings.Contains(err.Error(), "TestRunLeadsWithTheRootCause"), "a panic, and only that, has a stack")
		})
	}
}

func TestRunLeadsWithTheEarliestFailureAndStaysShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := make([]error, 100)
		err := runRanks(t, len(errs), func(_ context.Context, c *coll.Comm) error {
			time.Sleep(time.Duration((c.Rank() + 30) % 100))
			errs[c.Rank()] = fmt.Errorf("failure %d", c.Rank())
			return errs[c.Rank()]
		})
		for _, each := range errs {
			require.ErrorIs(t, err, each)
		}
		lines := strings.Split(err.Error(), "\n")
		assert.Equal(t, "rank 70: failure 70", lines[0])
		assert.LessOrEqual(t, len(lines), 6)
	})
}

func TestRunReleasesWhatARankOwned(t *testing.T) {
	for _, result := range []error{nil, errOwn} {
		var (
			comm, child *coll.Comm
			stream      *coll.Stream
			buffer      coll.Buffer
		)
		ctx, b := t.Context(), sim.New(nil)
		require.ErrorIs(t, coll.Run(ctx, b, 1, nil, func(ctx context.Context, c *coll.Comm) (err error) {
			comm, buffer = c, upload[int32](t, c, 1)
			child, err = c.Split(ctx, 0, 0, nil)
			assert.NoError(t, err)
			stream, err = c.Device().NewStream()
			assert.NoError(t, err)
			return result
		}), result)

		ended := coll.ErrInvalidUsage
		if result != nil {
			ended = coll.ErrAborted
		}
		assert.ErrorIs(t, comm.Barrier(ctx), ended)
		assert.ErrorIs(t, child.Barrier(ctx), ended)
		assert.ErrorIs(t, stream.Sync(ctx), coll.ErrInvalidUsage)
		assert.ErrorContains(t, errorOf(comm.Device().NewStream()), "closed")
		assert.ErrorContains(t, initAll(t, b, 1)[0].Do(ctx, coll.AllReduce(buffer, buffer, coll.Sum)), "was freed")
		assert.NoError(t, errors.Join(buffer.Free(), stream.Close(), child.Close(), comm.Abort()), "deferred cleanup is harmless")
	}
}

func TestRunInsideSynctest(t *testing.T) {
	for _, stepped := range []bool{false, true} {
		b := sim.New(&sim.Options{Stepped: stepped})
		for _, size := range []int{2, 5} { // one backend serves several bubbles
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				assert.NoError(t, coll.Run(t.Context(), b, size, nil, func(ctx context.Context, c *coll.Comm) error {
					time.Sleep(time.Duration(c.Rank()) * time.Hour) // a slow rank is never an error
					child, err := c.Split(ctx, c.Rank()%2, 0, nil)
					return errors.Join(err, sumRanks(ctx, c, 3), sumRanks(ctx, child, 3), sumRanks(ctx, c, 1<<17), c.Finalize(ctx))
				}))
				assert.Equal(t, time.Duration(size-1)*time.Hour, time.Since(start))
			})
		}
	}
}

func TestParallelTestsShareABackend(t *testing.T) {
	b := sim.New(nil)
	for i := range 8 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			for round := range 10 {
				fails := (i+round)%3 == 0
				err := coll.Run(t.Context(), b, 2+i, nil, func(ctx context.Context, c *coll.Comm) error {
					if err := sumRanks(ctx, c, 1+round*round*500); err != nil || !fails || c.Rank() != 1 {
						return errors.Join(err, c.Barrier(ctx))
					}
					return errOwn
				})
				if fails {
					require.ErrorIs(t, err, errOwn)
				} else {
					require.NoError(t, err)
				}
			}
		})
	}
}
