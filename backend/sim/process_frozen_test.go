//go:build unix

package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func freeze(c *child) error { return c.Process.Signal(syscall.SIGSTOP) }

func TestKeepaliveFindsAFrozenProcess(t *testing.T) {
	t.Parallel()
	outlive(t, role{Size: 3, Count: 1 << 16, PeerTimeout: time.Second}, 1, freeze, "frozen or cut off")
}

// Mostly, some of the others wait for a rank that waits for the frozen one.
func TestAContextNamesAFrozenProcess(t *testing.T) {
	const size, frozen = 4, 2
	for _, count := range []int{1, 1 << 18} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			t.Parallel()
			id := given(coll.NewID(sim.New(nil)))
			peer := startChild(t, role{Scenario: "survive", ID: &id, Rank: frozen, Size: size, Count: count})
			ctx, cancel := context.WithCancel(inTime(t))
			defer cancel()
			errs := eachRank(size, func(rank int) error {
				if rank == frozen {
					heard[int](t, peer)
					time.AfterFunc(time.Second, cancel)
					return freeze(peer)
				}
				c, err := initOn(ctx, t, sim.New(nil), id, rank, size)
				for x := coll.Host(make([]float32, count)); err == nil; {
					err = c.Do(ctx, coll.AllReduce(x, x, coll.Sum))
				}
				return err
			})
			require.NoError(t, errs[frozen])
			assert.ErrorContains(t, errors.Join(errs...), "the process of rank 2 does not answer")
			for _, err := range slices.Delete(errs, frozen, frozen+1) {
				var e *coll.Error
				require.ErrorAs(t, err, &e)
				assert.ErrorIs(t, err, context.Canceled)
				assert.Equal(t, []int{frozen}, e.Ranks, "%v", err)
			}
		})
	}
}
