package sim_test

import (
	"context"
	"testing"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestMemoryDiagnoses(t *testing.T) { checkMisuses(t, memoryMisuses) }

func idleKernel(context.Context, *coll.KernelMemory) error { return nil }

var capturedSlice = make([]float32, 2)

var memoryMisuses = []misuse{
	{name: "race_copy_on_another_stream", class: coll.ErrRace, blame: "no rank", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		in, out := deviceZeros(ctx, c, 1), given(c.Device().Alloc(dtype.Float32, 1))
		other := given(c.Device().NewStream())
		step(c.Enqueue(ctx, c.Stream(), coll.AllReduce(in, out, coll.Sum)))
		afterAll() // the AllReduce is long over
		err := other.Copy(ctx, zeros(1), out)
		afterAll()
		return err
	}},
	{name: "race_kernel_overwrites_input", class: coll.ErrRace, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		grads, compute := given(c.Device().Alloc(dtype.Float32, 8)), given(c.Device().NewStream())
		step(c.Stream().Copy(ctx, grads, zeros(8)))
		step(c.Barrier(ctx))
		step(c.Enqueue(ctx, c.Stream(), coll.AllGather(grads.Slice(0, 4), grads.Slice(0, 4))))
		return compute.Launch(ctx, coll.Kernel{Name: "zero\n%s", Writes: []coll.Buffer{grads.Slice(3, 8)}, Go: idleKernel})
	}},
	{name: "race_do_after_kernel", class: coll.ErrRace, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		grads, compute := given(c.Device().Alloc(dtype.Float32, 8)), given(c.Device().NewStream())
		step(compute.Launch(ctx, coll.Kernel{Name: "backward", Writes: []coll.Buffer{grads}, Go: idleKernel}))
		return c.Do(ctx, sumOf(grads))
	}},
	{name: "race_streams_from_one_line", class: coll.ErrRace, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) (err error) {
		x := given(c.Device().Alloc(dtype.Float32, 2))
		for range 2 {
			s := given(c.Device().NewStream())
			err = s.Copy(ctx, x, zeros(2))
		}
		return err
	}},
	{name: "race_two_communicators", class: coll.ErrRace, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		a, b := crossedComms(ctx, c)
		x := given(c.Device().Alloc(dtype.Float32, 1))
		step(a.Stream().Copy(ctx, x, zeros(1)))
		step(a.Enqueue(ctx, a.Stream(), sumOf(x)))
		return b.Enqueue(ctx, b.Stream(), sumOf(x))
	}},
	{name: "race_free_on_another_stream", class: coll.ErrRace, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		x, other := given(c.Device().Alloc(dtype.Float32, 1)), given(c.Device().NewStream())
		step(c.Stream().Copy(ctx, x, zeros(1)))
		return other.Free(ctx, x)
	}},
	{name: "race_shared_go_slice", class: coll.ErrRace, blame: "ranks 0, 1", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		return c.Do(ctx, coll.AllReduce(zeros(2), coll.Host(capturedSlice), coll.Sum))
	}},
	{name: "free_in_use", class: coll.ErrInvalidUsage, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 1))
		step(c.Stream().Copy(ctx, x, zeros(1)))
		step(c.Enqueue(ctx, c.Stream(), sumOf(x)))
		return x.Free()
	}},
	{name: "use_after_free", class: coll.ErrInvalidArgument, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 4))
		step(x.Free())
		return c.Do(ctx, sumOf(x.Slice(1, 2)))
	}},
	{name: "use_after_stream_free", class: coll.ErrInvalidArgument, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 4))
		step(c.Stream().Free(ctx, x))
		return c.Stream().Launch(ctx, coll.Kernel{Writes: []coll.Buffer{x}, Go: idleKernel})
	}},
	{name: "unwritten_tail", class: coll.ErrInvalidUsage, blame: "no rank", size: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 8))
		step(c.Stream().Copy(ctx, x.Slice(0, 6), zeros(6)))
		return c.Do(ctx, sumOf(x))
	}},
	{name: "unwritten_output_off_the_root", class: coll.ErrInvalidUsage, blame: "no rank", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		out := given(c.Device().Alloc(dtype.Float32, 1))
		step(c.Do(ctx, coll.Reduce(zeros(1), out, coll.Sum, 0)))
		return c.Stream().Copy(ctx, zeros(1), out)
	}},
	{name: "unwritten_1000_ranks", class: coll.ErrInvalidUsage, blame: "no rank", size: 1000, rank: func(ctx context.Context, c *coll.Comm) error {
		x := given(c.Device().Alloc(dtype.Float32, 8))
		return c.Stream().Copy(ctx, zeros(8), x)
	}},
}
