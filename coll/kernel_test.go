package coll_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func extraStream(t *testing.T, c *coll.Comm) *coll.Stream {
	t.Helper()
	s, err := c.Device().NewStream()
	require.NoError(t, err)
	return s
}

func recorded(t *testing.T, c *coll.Comm, s *coll.Stream) *coll.Event {
	t.Helper()
	e, err := c.Device().NewEvent()
	require.NoError(t, err)
	require.NoError(t, s.Record(t.Context(), e))
	return e
}

func kernelOf(run func()) coll.Kernel {
	return coll.Kernel{Go: func(context.Context, *coll.KernelMemory) error { run(); return nil }}
}

// stall holds a stream until release is called.
func stall(t *testing.T, s *coll.Stream) (release func()) {
	t.Helper()
	released := make(chan struct{})
	require.NoError(t, s.Launch(t.Context(), kernelOf(func() { <-released })))
	return func() { close(released) }
}

func TestTheDeviceScalarIsReadWhenTheCallRuns(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx := t.Context()
		var sums []coll.Buffer
		for _, c := range comms {
			s, x, scalar := c.Stream(), upload(t, c, float32(1)), upload(t, c, float32(-1))
			call, release := coll.AllReduce(x, x, coll.PreMulSum(scalar)), stall(t, s)
			for _, factor := range []float32{2, 10} {
				require.NoError(t, s.Copy(ctx, scalar, coll.Host([]float32{factor + float32(c.Rank())})))
				require.NoError(t, c.Enqueue(ctx, s, call))
			}
			assert.ErrorIs(t, scalar.Free(), coll.ErrInvalidUsage)
			assert.ErrorIs(t, extraStream(t, c).Copy(ctx, scalar, floats(1)), coll.ErrRace)
			release()
			sums = append(sums, x)
		}
		assert.Equal(t, []float32{(2 + 3) * (10 + 11)}, download[float32](t, comms[1].Stream(), sums[1]))
	})
}

func TestEventsTimeAKernel(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c, s := t.Context(), comms[0], comms[0].Stream()
		start := recorded(t, c, s)
		require.NoError(t, s.Launch(ctx, kernelOf(func() { time.Sleep(time.Minute) })))
		end := recorded(t, c, s)
		require.NoError(t, comms[1].Stream().Wait(ctx, end))

		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		assert.ErrorIs(t, end.Sync(short), context.DeadlineExceeded)
		done, err := end.Done()
		assert.False(t, done || err != nil)
		assertFails(t, errorOf(end.Since(start)), coll.ErrInvalidUsage, "Sync first")

		require.NoError(t, comms[1].Stream().Sync(ctx), "waits for the other device")
		elapsed, err := end.Since(start)
		assert.NoError(t, err)
		assert.Equal(t, time.Minute, elapsed)
	})
}

func TestBadEventsAreRefused(t *testing.T) {
	inBubble(t, 2, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, s := t.Context(), comms[0].Stream()
		own, neighbours := recorded(t, comms[0], s), recorded(t, comms[1], comms[1].Stream())
		stranger := initAll(t, sim.New(nil), 1)[0]
		fresh, err := comms[0].Device().NewEvent()
		require.NoError(t, err)
		assert.NoError(t, errors.Join(fresh.Sync(ctx), s.Wait(ctx, fresh)))
		assertFails(t, errorOf(own.Since(fresh)), coll.ErrInvalidUsage, "never recorded")
		assertFails(t, errorOf(own.Since(neighbours)), coll.ErrInvalidArgument, "belongs to device 1")
		assertFails(t, s.Record(ctx, neighbours), coll.ErrInvalidArgument, "belongs to device 1")
		assertFails(t, s.Wait(ctx, recorded(t, stranger, stranger.Stream())), coll.ErrInvalidArgument, "another Run or backend")
	})
}

func TestAKernelsFailureGoesToSyncAndToLaterEvents(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c, s := t.Context(), comms[0], comms[0].Stream()
		b := upload[int32](t, c, 1, 2)
		head := b.Slice(0, 1)
		for text, run := range map[string]func(*coll.KernelMemory){
			"panic: planted":           func(*coll.KernelMemory) { panic("planted") },
			"goroutine exited":         func(*coll.KernelMemory) { runtime.Goexit() },
			"it changed Reads[0]":      func(m *coll.KernelMemory) { coll.View[int32](m, head)[0]++ },
			"neither Reads nor Writes": func(m *coll.KernelMemory) { coll.View[int32](m, b)[1]++ },
			"View of int32 as float32": func(m *coll.KernelMemory) { coll.View[float32](m, head)[0]++ },
			"Slice(1, 3)":              func(m *coll.KernelMemory) { coll.View[int32](m, b.Slice(1, 3)) },
		} {
			require.NoError(t, s.Launch(ctx, coll.Kernel{Name: "step", Reads: []coll.Buffer{head}, Go: func(_ context.Context, m *coll.KernelMemory) error {
				run(m)
				return nil
			}}))
			assert.ErrorContains(t, recorded(t, c, s).Sync(ctx), text)
			assert.ErrorContains(t, s.Sync(ctx), `Kernel "step"`)
			assert.NoError(t, s.Sync(ctx))
		}
		requireUsable(t, comms)
	})
}

func TestBadKernelsAreRefused(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, c, s := t.Context(), comms[0], comms[0].Stream()
		using := func(reads, writes coll.Buffer) coll.Kernel {
			k := kernelOf(func() {})
			k.Reads, k.Writes = []coll.Buffer{reads}, []coll.Buffer{writes}
			return k
		}
		b, err := c.Device().Alloc(dtype.Int32, 1)
		require.NoError(t, err)
		assertFails(t, s.Launch(ctx, coll.Kernel{}), coll.ErrInvalidArgument, "neither a Go nor a GPU function")
		assertFails(t, s.Launch(ctx, coll.Kernel{GPU: func(uintptr) error { return nil }}), errors.ErrUnsupported, "no Go function")
		assertFails(t, s.Launch(ctx, using(b, floats(1))), coll.ErrInvalidArgument, "Writes[0] is a Host buffer")
		assert.ErrorContains(t, s.Launch(ctx, using(b, b)), "Kernel", "nothing wrote b")
		require.NoError(t, s.Launch(ctx, using(coll.Buffer{}, b)))
		assert.ErrorIs(t, extraStream(t, c).Launch(ctx, using(b, coll.Buffer{})), coll.ErrRace)
		assert.ErrorIs(t, extraStream(t, c).Free(ctx, b), coll.ErrRace)
		assert.NoError(t, s.Free(ctx, b))
		assertFails(t, s.Free(ctx, b), coll.ErrInvalidArgument, "was freed")
	})
}

func TestClosingADeviceEndsItsKernels(t *testing.T) {
	inBubble(t, 1, nil, func(t *testing.T, comms []*coll.Comm) {
		ctx, s := t.Context(), comms[0].Stream()
		require.NoError(t, s.Launch(ctx, coll.Kernel{Go: func(ctx context.Context, _ *coll.KernelMemory) error { <-ctx.Done(); return ctx.Err() }}))
		require.NoError(t, s.Launch(ctx, kernelOf(func() { t.Error("a kernel began after Close") })))
		sync := beginCall(func() error { return s.Sync(ctx) })
		require.NoError(t, comms[0].Device().Close())
		assert.Error(t, sync.wait())
	})
}

func TestLoansEndWithTheirOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, b := t.Context(), sim.New(nil)
		comms := initAll(t, b, 2)
		owner, d := comms[0], openDevice(t, b, 0)
		memory, stream := upload[int32](t, owner, 1, 2, 3), extraStream(t, owner)
		for _, address := range []uintptr{0, memory.Address() + 1, memory.Address() + 8, upload[int32](t, comms[1], 1, 2).Address()} {
			assert.ErrorIs(t, errorOf(d.BorrowMemory(address, dtype.Int32, 2)), coll.ErrInvalidArgument)
		}
		assertFails(t, errorOf(d.BorrowStream(comms[1].Stream().Handle())), coll.ErrInvalidArgument, "not an open stream of device 0")

		tail, err := d.BorrowMemory(memory.Address()+4, dtype.Int32, 2)
		require.NoError(t, err)
		loan, err := d.BorrowStream(stream.Handle())
		require.NoError(t, err)
		assert.Equal(t, []int32{2, 3}, download[int32](t, loan, tail))
		require.NoError(t, memory.Free())
		assertFails(t, loan.Copy(ctx, coll.Host(make([]int32, 2)), tail), coll.ErrInvalidArgument, "was freed")
		require.NoError(t, stream.Close())
		assertFails(t, loan.Launch(ctx, kernelOf(func() {})), coll.ErrInvalidUsage, "stream is closed")
	})
}
