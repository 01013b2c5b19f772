package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func TestStallDiagnoses(t *testing.T) { checkMisuses(t, stalls) }

// overstay keeps a rank busy outside goccl until well after the context's end.
func overstay() error {
	time.Sleep(2 * misuseTimeout)
	return nil
}

func endlessKernel(ctx context.Context, _ *coll.KernelMemory) error {
	<-ctx.Done()
	return nil
}

var stalls = []misuse{
	{name: "stall_one_goroutine", class: context.DeadlineExceeded, expires: true, blame: "rank 1", main: func(ctx context.Context, b coll.Backend) error {
		for _, c := range given(coll.InitAll(ctx, b, 2, nil)) {
			if err := c.Do(ctx, sumOf(zeros(1))); err != nil {
				return err
			}
		}
		return nil
	}},
	{name: "stall_1000_ranks", class: context.DeadlineExceeded, expires: true, blame: "ranks 17, 900", size: 1000, failed: 998, rank: func(ctx context.Context, c *coll.Comm) error {
		step(c.Barrier(ctx))
		if c.Rank() == 17 || c.Rank() == 900 {
			return overstay()
		}
		return c.Do(ctx, sumOf(zeros(1)))
	}},
	{name: "stall_1000_recvs", class: context.DeadlineExceeded, expires: true, blame: "ranks 1-999", size: 1000, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() > 0 {
			return overstay()
		}
		var recvs []coll.Call
		for peer := 1; peer < c.Size(); peer++ {
			recvs = append(recvs, coll.Recv(zeros(1), peer))
		}
		return c.Do(ctx, recvs...)
	}},
	{name: "stall_and_mismatch", class: context.DeadlineExceeded, expires: true, blame: "rank 3", size: 4, failed: 3, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 3 {
			return overstay()
		}
		return c.Do(ctx, sumOf(zeros(onRank(c, 1, 5, 4))))
	}},
	{name: "stall_through_a_peer", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 3, failed: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		switch c.Rank() {
		case 0:
			return c.Do(ctx, coll.Recv(zeros(1), 1))
		case 1:
			return c.Do(context.WithoutCancel(ctx), coll.Recv(zeros(1), 2))
		}
		return overstay()
	}},
	{name: "stall_late_rank", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			ctx = context.WithoutCancel(ctx)
			step(overstay())
		}
		return c.Barrier(ctx)
	}},
	{name: "stall_sync", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			return overstay()
		}
		step(c.Enqueue(ctx, c.Stream(), sumOf(deviceZeros(ctx, c, 1))))
		return c.Stream().Sync(ctx)
	}},
	{name: "stall_copy", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			return overstay()
		}
		x := deviceZeros(ctx, c, 1)
		step(c.Enqueue(ctx, c.Stream(), coll.Recv(x, 1)))
		return c.Stream().Copy(ctx, zeros(1), x)
	}},
	{name: "stall_event_behind_kernel", class: context.DeadlineExceeded, expires: true, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		done := given(c.Device().NewEvent())
		step(c.Stream().Launch(ctx, coll.Kernel{Name: "backward", Go: endlessKernel}))
		step(c.Stream().Record(ctx, done))
		return done.Sync(ctx)
	}},
	{name: "stall_peer_behind_kernel", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return c.Do(ctx, sumOf(zeros(1)))
		}
		x := deviceZeros(ctx, c, 1)
		step(c.Stream().Launch(ctx, coll.Kernel{Name: "backward", Go: endlessKernel}))
		step(c.Enqueue(ctx, c.Stream(), sumOf(x)))
		step(overstay())
		return c.Device().Close()
	}},
	{name: "stall_straggler", class: context.DeadlineExceeded, expires: true, blame: "rank 1", size: 2,
		opts: sim.Options{Faults: []sim.Fault{{Kind: sim.Straggle, Rank: 1, Delay: time.Hour}}}, rank: func(ctx context.Context, c *coll.Comm) error {
			return c.Barrier(onRank(c, 0, ctx, context.WithoutCancel(ctx)))
		}},
	{name: "stall_context_ended_before", class: context.Canceled, blame: "no rank", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return c.Do(ctx, coll.Send(zeros(1), 1-c.Rank()))
	}},
}
