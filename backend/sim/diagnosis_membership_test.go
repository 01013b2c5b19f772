package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestMembershipDiagnoses(t *testing.T) { checkMisuses(t, membershipMisuses) }

func errorOnly[T any](_ T, err error) error { return err }

var membershipMisuses = []misuse{
	{name: "init_sizes_differ", class: coll.ErrMismatch, blame: "rank 2", main: func(ctx context.Context, b coll.Backend) error {
		id := given(coll.NewID(b))
		return callers(b, 3, func(d *coll.Device, i int) error {
			return errorOnly(coll.Init(ctx, d, id, i, 3+i/2, nil))
		})
	}},
	{name: "init_rank_taken_twice", class: coll.ErrMismatch, blame: "rank 0", main: func(ctx context.Context, b coll.Backend) error {
		id := given(coll.NewID(b))
		return callers(b, 2, func(d *coll.Device, _ int) error {
			return errorOnly(coll.Init(ctx, d, id, 0, 2, nil))
		})
	}},
	{name: "init_device_shared", class: coll.ErrInvalidUsage, blame: "ranks 0, 1", main: func(ctx context.Context, b coll.Backend) error {
		d := given(coll.OpenDevice(b, 3))
		return errorOnly(coll.InitDevices(ctx, []*coll.Device{d, d}, nil))
	}},
	{name: "init_from_one_goroutine", class: context.DeadlineExceeded, expires: true, blame: "ranks 1-999", main: func(ctx context.Context, b coll.Backend) error {
		return errorOnly(coll.Init(ctx, given(coll.OpenDevice(b, 0)), given(coll.NewID(b)), 0, 1000, nil))
	}},
	{name: "init_peer_gives_up", class: coll.ErrRemote, blame: "rank 2", main: func(ctx context.Context, b coll.Backend) error {
		id := given(coll.NewID(b))
		return callers(b, 2, func(d *coll.Device, i int) error {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(2-i)*time.Second)
			defer cancel()
			return errorOnly(coll.Init(ctx, d, id, i, 3, nil))
		})
	}},
	{name: "split_against_collective", class: coll.ErrMismatch, blame: "rank 3", size: 4, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 3 {
			return c.Do(ctx, sumOf(zeros(1)))
		}
		return errorOnly(c.Split(ctx, 0, 0, nil))
	}},
	{name: "finalize_against_collective", class: coll.ErrMismatch, blame: "rank 1", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		for range onRank(c, 1, 4, 5) {
			if err := c.Do(ctx, sumOf(zeros(1))); err != nil {
				return err
			}
		}
		return c.Finalize(ctx)
	}},
	{name: "every_membership_call_at_once", class: coll.ErrMismatch, blame: "ranks 0-5", size: 6, rank: func(ctx context.Context, c *coll.Comm) error {
		switch c.Rank() {
		case 0:
			return errorOnly(c.Split(ctx, 0, 0, nil))
		case 1:
			return errorOnly(c.Grow(ctx, 7, nil))
		case 2:
			return c.Suspend(ctx)
		case 3:
			return errorOnly(c.RegisterWindow(ctx, given(c.Device().AllocForWindow(dtype.Int8, 1)), 0))
		case 4:
			return c.Barrier(ctx)
		}
		return c.Finalize(ctx)
	}},
	{name: "resume_against_finalize", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		step(c.Suspend(ctx))
		if c.Rank() == 0 {
			return c.Resume(ctx)
		}
		return c.Finalize(ctx)
	}},
	{name: "window_flags_differ", class: coll.ErrMismatch, blame: "rank 0", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().AllocForWindow(dtype.Int8, 1))
		return errorOnly(c.RegisterWindow(ctx, x, onRank(c, 0, 0, coll.WindowSymmetric)))
	}},
	{name: "grow_sizes_differ", class: coll.ErrMismatch, blame: "rank 1", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		return errorOnly(c.Grow(ctx, onRank(c, 1, 5, 4), nil))
	}},
	{name: "grow_against_join", class: coll.ErrMismatch, blame: "rank 2", main: func(ctx context.Context, b coll.Backend) error {
		comms := given(coll.InitAll(ctx, b, 2, nil))
		id := given(comms[0].NewGrowID())
		return callers(b, 3, func(d *coll.Device, i int) error {
			if i == 2 {
				return errorOnly(coll.Join(ctx, d, id, 2, 4, nil))
			}
			return errorOnly(comms[i].Grow(ctx, 3, nil))
		})
	}},
	{name: "grow_without_newcomer", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		given(c.NewGrowID())
		return errorOnly(c.Grow(ctx, 2, nil))
	}},
	{name: "shrink_exclusions_differ", class: coll.ErrMismatch, blame: "rank 2", size: 5, failed: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		if inTurn(c.Rank()); c.Rank() > 2 {
			return nil
		}
		return errorOnly(c.Shrink(ctx, onRank(c, 2, []int{3, 4}, []int{4}), coll.ShrinkIdle, nil))
	}},
	{name: "shrink_modes_differ", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 3, failed: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 2 {
			return nil
		}
		return errorOnly(c.Shrink(ctx, []int{2}, onRank(c, 0, coll.ShrinkAbort, coll.ShrinkIdle), nil))
	}},
	{name: "shrink_against_collective", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 3, failed: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		switch inTurn(c.Rank()); c.Rank() {
		case 0:
			return errorOnly(c.Shrink(ctx, []int{2}, coll.ShrinkIdle, nil))
		case 1:
			return c.Do(ctx, sumOf(zeros(1)))
		}
		return nil
	}},
	{name: "shrink_keeps_a_lost_rank", class: coll.ErrRemote, blame: "rank 1", size: 3, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() > 0 {
			return nil
		}
		return errorOnly(c.Shrink(ctx, []int{2}, coll.ShrinkAbort, nil))
	}},
}
