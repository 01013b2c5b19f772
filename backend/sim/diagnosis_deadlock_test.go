package sim_test

import (
	"context"
	"testing"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestDeadlockDiagnoses(t *testing.T) { checkMisuses(t, deadlocks) }

// deviceZeros returns device memory that has been written.
func deviceZeros(ctx context.Context, c *coll.Comm, n int) coll.Buffer {
	x := given(c.Device().Alloc(dtype.Float32, n))
	step(c.Stream().Copy(ctx, x, zeros(n)))
	step(c.Stream().Sync(ctx))
	return x
}

// crossedComms returns communicators A and B, on rank 1 in the other order.
func crossedComms(ctx context.Context, c *coll.Comm) (first, second *coll.Comm) {
	a, b := given(c.Split(ctx, 0, 0, named("A"))), given(c.Split(ctx, 0, 0, named("B")))
	return onRank(c, 1, b, a), onRank(c, 1, a, b)
}

// afterAll lets every rank queue its work before any waits.
func afterAll() { inTurn(0) }

var deadlocks = []misuse{
	{name: "deadlock_both_send_first", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		x, peer := coll.Host([]int32{10}), 1-c.Rank()
		if err := c.Do(ctx, coll.Send(x, peer)); err != nil {
			return err
		}
		return c.Do(ctx, coll.Recv(x, peer))
	}},
	{name: "deadlock_both_receive_first", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.Recv(zeros(0), 1-c.Rank()))
	}},
	{name: "deadlock_wrong_peer_in_group", class: coll.ErrDeadlock, blame: "ranks 0-2", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		next := (c.Rank() + 1) % 3
		return c.Do(ctx, coll.Send(zeros(1), next), coll.Recv(zeros(1), next))
	}},
	{name: "deadlock_send_against_collective", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 4, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			afterAll()
			return c.Do(ctx, coll.Send(zeros(1), 1))
		}
		return c.Do(ctx, sumOf(zeros(1)))
	}},
	{name: "deadlock_and_mismatch", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		switch c.Rank() {
		case 0:
			afterAll()
			return c.Do(ctx, coll.Recv(zeros(1), 1))
		case 1:
			return c.Barrier(ctx)
		}
		return c.Do(ctx, sumOf(zeros(1)))
	}},
	{name: "deadlock_crossed_blocking", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		first, _ := crossedComms(ctx, c)
		return first.Do(ctx, sumOf(zeros(1)))
	}},
	{name: "deadlock_crossed_one_stream", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		first, second := crossedComms(ctx, c)
		x := deviceZeros(ctx, c, 1)
		step(first.Enqueue(ctx, c.Stream(), sumOf(x)))
		step(second.Enqueue(ctx, c.Stream(), sumOf(x)))
		afterAll()
		return c.Stream().Sync(ctx)
	}},
	{name: "deadlock_crossed_two_streams", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		first, second := crossedComms(ctx, c)
		x, y := deviceZeros(ctx, c, 1), deviceZeros(ctx, c, 1)
		step(first.Enqueue(ctx, first.Stream(), sumOf(x)))
		step(second.Enqueue(ctx, second.Stream(), sumOf(y)))
		afterAll()
		return first.Stream().Sync(ctx)
	}},
	{name: "deadlock_through_event", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, opts: sim.Options{RelaxDeviceOrder: true}, rank: func(ctx context.Context, c *coll.Comm) error {
		first, second := crossedComms(ctx, c)
		x, done := deviceZeros(ctx, c, 1), given(c.Device().NewEvent())
		step(first.Enqueue(ctx, first.Stream(), sumOf(x)))
		step(first.Stream().Record(ctx, done))
		step(second.Stream().Wait(ctx, done))
		step(second.Enqueue(ctx, second.Stream(), sumOf(x)))
		afterAll()
		return second.Stream().Sync(ctx)
	}},
	{name: "deadlock_transfers_on_two_streams", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		x, y, other := deviceZeros(ctx, c, 1), deviceZeros(ctx, c, 1), given(c.Device().NewStream())
		step(c.Enqueue(ctx, c.Stream(), coll.Send(x, 1-c.Rank())))
		step(c.Enqueue(ctx, other, coll.Recv(y, 1-c.Rank())))
		afterAll()
		return c.Stream().Sync(ctx)
	}},
	{name: "deadlock_rows_and_columns", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 4, rank: func(ctx context.Context, c *coll.Comm) error {
		row, column := given(c.Split(ctx, c.Rank()/2, 0, nil)), given(c.Split(ctx, c.Rank()%2, 0, nil))
		if c.Rank()%3 == 0 {
			return row.Barrier(ctx)
		}
		return column.Barrier(ctx)
	}},
	{name: "deadlock_signals", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.WaitSignal(1-c.Rank(), 1), coll.Signal(1-c.Rank()))
	}},
	{name: "deadlock_first_one_sided_call", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return c.Do(ctx, coll.Signal(1))
		}
		return c.Barrier(ctx)
	}},
	{name: "deadlock_finalize_against_recv", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			return c.Do(ctx, coll.Recv(zeros(1), 0))
		}
		return c.Finalize(ctx)
	}},
	{name: "deadlock_finalize_crossed", class: coll.ErrDeadlock, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		first, _ := crossedComms(ctx, c)
		return first.Finalize(ctx)
	}},
	{name: "deadlock_1000_ranks_ring", class: coll.ErrDeadlock, blame: "ranks 0-999", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.Send(zeros(1), (c.Rank()+1)%c.Size()))
	}},
	{name: "deadlock_1000_ranks_alternating", class: coll.ErrDeadlock, blame: "ranks 0-999", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank()%2 == 0 {
			return c.Do(ctx, coll.Send(zeros(1), c.Rank()+1))
		}
		return c.Do(ctx, coll.Recv(zeros(1), (c.Rank()+1)%c.Size()))
	}},
	{name: "deadlock_1000_ranks_one_astray", class: coll.ErrDeadlock, blame: "ranks 3, 617", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 617 {
			afterAll()
			return c.Do(ctx, coll.Recv(zeros(1), 3))
		}
		return c.Do(ctx, sumOf(zeros(1)))
	}},
}

func TestCommunicatorsHaveDistinctNames(t *testing.T) {
	ctx, b := t.Context(), sim.New(nil)
	for _, tt := range []struct {
		devices []int
		want    string
	}{{[]int{0, 1}, "comm1"}, {[]int{3, 2}, "comm1@2"}, {[]int{1, 0}, "comm2"}, {[]int{2, 1}, "comm3@1"}} {
		id := given(coll.NewID(b))
		for _, err := range eachRank(2, func(rank int) error {
			d := given(coll.OpenDevice(b, tt.devices[rank]))
			t.Cleanup(func() { _ = d.Close() })
			c := given(coll.Init(ctx, d, id, rank, 2, nil))
			defer func() { _ = c.Close() }()
			return c.Do(ctx, coll.Broadcast(zeros(1), zeros(1), rank))
		}) {
			if got := factsOf(t, err, coll.ErrMismatch).Comm; got != tt.want {
				t.Errorf("the communicator on devices %v is %q, want %q", tt.devices, got, tt.want)
			}
		}
	}
}
