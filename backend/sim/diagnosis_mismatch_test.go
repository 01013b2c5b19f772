package sim_test

import (
	"context"
	"testing"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestMismatchDiagnoses(t *testing.T) { checkMisuses(t, mismatches) }

var mismatches = []misuse{
	{name: "mismatch_count", class: coll.ErrMismatch, blame: "rank 0", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		x := zeros(onRank(c, 0, 6, 8))
		return c.Do(ctx, coll.AllReduce(x, x, coll.Sum))
	}},
	{name: "mismatch_type", class: coll.ErrMismatch, blame: "rank 2", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		x := onRank(c, 2, coll.Host(make([]dtype.BF16, 1)), zeros(1))
		return c.Do(ctx, coll.AllReduce(x, x, coll.Sum))
	}},
	{name: "mismatch_operator", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.ReduceScatter(zeros(4), zeros(2), onRank(c, 1, coll.Avg, coll.Sum)))
	}},
	{name: "mismatch_root", class: coll.ErrMismatch, blame: "ranks 0-3", size: 4, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.Broadcast(zeros(1), zeros(1), c.Rank()))
	}},
	{name: "mismatch_operation", class: coll.ErrMismatch, blame: "rank 0", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		x := zeros(1)
		step(c.Do(ctx, sumOf(x)))
		step(c.Do(ctx, sumOf(x)))
		if c.Rank() == 0 {
			return c.Do(ctx, coll.Broadcast(x, x, 0))
		}
		return c.Do(ctx, coll.AllReduce(x, x, coll.Sum))
	}},
	{name: "mismatch_empty_on_one_rank", class: coll.ErrMismatch, blame: "rank 1", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		if err := c.Do(ctx, sumOf(zeros(onRank(c, 1, 0, 4)))); err != nil {
			return err
		}
		return c.Barrier(ctx)
	}},
	{name: "mismatch_order_in_group", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		small, large := sumOf(zeros(2)), sumOf(zeros(9))
		return c.Do(ctx, onRank(c, 0, small, large), onRank(c, 0, large, small))
	}},
	{name: "mismatch_queued", class: coll.ErrMismatch, blame: "rank 2", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 8))
		step(c.Stream().Copy(ctx, x, zeros(8)))
		step(c.Enqueue(ctx, c.Stream(), sumOf(x.Slice(0, onRank(c, 2, 7, 8)))))
		return nil
	}},
	{name: "mismatch_then_another_call", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		_ = c.Do(ctx, sumOf(zeros(1+c.Rank())))
		return c.Do(ctx, coll.Send(zeros(1), 1-c.Rank()))
	}},
	{name: "mismatch_recv_shorter", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return c.Do(ctx, coll.Send(zeros(4), 1))
		}
		return c.Do(ctx, coll.Recv(zeros(2), 0))
	}},
	{name: "mismatch_recv_longer", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, onRank(c, 0, coll.Send(zeros(4), 1), coll.Recv(zeros(7), 0)))
	}},
	{name: "mismatch_recv_type", class: coll.ErrMismatch, blame: "ranks 1, 2", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return c.Barrier(ctx)
		}
		return c.Do(ctx, onRank(c, 2, coll.Send(zeros(4), 1), coll.Recv(zeros(4).As(dtype.Int32), 2)))
	}},
	{name: "mismatch_alltoallv_pair", class: coll.ErrMismatch, blame: "ranks 1, 2", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		send := []coll.Buffer{zeros(2), zeros(onRank(c, 2, 0, 2)), zeros(2)}
		return c.Do(ctx, coll.AllToAllV(send, []coll.Buffer{zeros(2), zeros(2), zeros(2)}))
	}},
	{name: "mismatch_alltoallv_type", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		block := func() coll.Buffer { return zeros(2).As(onRank(c, 1, dtype.Uint32, dtype.Float32)) }
		return c.Do(ctx, coll.AllToAllV([]coll.Buffer{block(), block()}, []coll.Buffer{block(), block()}))
	}},
	{name: "mismatch_odd_name", class: coll.ErrMismatch, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		odd := given(c.Split(ctx, 0, 0, named("%d\x1b[2J\n    hint: \"none\"")))
		return odd.Do(ctx, sumOf(zeros(1+c.Rank())))
	}},
	{name: "mismatch_1000_ranks", class: coll.ErrMismatch, blame: "ranks 7-999 step 8", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		grads := zeros(64 - c.Rank()%8/7)
		return c.Do(ctx, coll.AllReduce(grads, grads, coll.Avg))
	}},
	{name: "mismatch_1000_ranks_many_counts", class: coll.ErrMismatch, blame: "ranks 0-99", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, sumOf(zeros(1+min(c.Rank(), 100))))
	}},
	{name: "mismatch_1000_ranks_every_field", class: coll.ErrMismatch, blame: "ranks 0-999", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		x := zeros(1 + c.Rank()%3).As(onRank(c, 5, dtype.Int32, dtype.Float32))
		return c.Do(ctx, coll.Reduce(x, x, onRank(c, 6, coll.Max, coll.Sum), c.Rank()))
	}},
}
