package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// All of a group's small inputs are queued at once, here 72 MiB of them.
func TestALargeGroupOfSmallCallsIsNoFrozenPeer(t *testing.T) {
	const transfers, count = 1152, 8 << 10
	mustRunOn(t, apart(2), func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			return c.Do(ctx, slices.Repeat([]coll.Call{coll.Send(coll.Host(slices.Repeat([]int64{7}, count)), 1)}, transfers)...)
		}
		got, calls := make([]int64, transfers*count), []coll.Call(nil)
		for part := range slices.Chunk(got, count) {
			calls = append(calls, coll.Recv(coll.Host(part), 0))
		}
		err := c.Do(ctx, calls...)
		for part := range slices.Chunk(got, count) {
			if err == nil && (part[0] != 7 || part[count-1] != 7) {
				err = fmt.Errorf("a transfer gave %d to %d", part[0], part[count-1])
			}
		}
		return err
	})
}

// Nothing answers a put, so some of these meet a full socket, and must keep their order.
func TestABurstOfPutsArrivesInOrder(t *testing.T) {
	const puts, count = 256, 8 << 10
	mustRunOn(t, apart(2), func(ctx context.Context, c *coll.Comm) error {
		x, got := given(c.Device().AllocForWindow(dtype.Int64, count+puts)), make([]int64, count+puts)
		w := given(c.RegisterWindow(ctx, x, coll.WindowSymmetric))
		if c.Rank() == 1 {
			err := errors.Join(c.Do(ctx, coll.WaitSignal(0, puts)), c.Stream().Copy(ctx, coll.Host(got), x))
			if want := int64(puts - 1); err == nil && (got[0] != want || got[count-1] != want+count-1) {
				err = fmt.Errorf("the window holds %d to %d", got[0], got[count-1])
			}
			return err
		}
		var calls []coll.Call
		for i := range got {
			if got[i] = int64(i); i < puts {
				calls = append(calls, coll.PutSignal(x.Slice(i, i+count), 1, w, 0))
			}
		}
		return errors.Join(c.Stream().Copy(ctx, x, coll.Host(got)), c.Do(ctx, calls...))
	})
}
