//go:build unix

package sim_test

import (
	"context"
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

func TestAContextNamesAFrozenProcess(t *testing.T) {
	for _, count := range []int{1, 1 << 22} {
		ctx, b := inTime(t), sim.New(nil)
		id := given(coll.NewID(b))
		peer := startChild(t, role{Scenario: "survive", ID: &id, Rank: 1, Size: 2, Count: count})
		c := given(initOn(ctx, t, b, id, 0, 2))
		require.Equal(t, 3, given(sumOfAll(ctx, c, 1, count)))
		heard[int](t, peer)
		time.Sleep(20 * time.Millisecond) // mostly, it has then announced its next call
		require.NoError(t, freeze(peer))

		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		var err error
		for x := coll.Host(make([]float32, count)); err == nil; {
			err = c.Do(ctx, coll.AllReduce(x, x, coll.Sum))
		}
		cancel()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []int{1}, factsOf(t, err, coll.ErrAborted).Ranks, "%v", err)
		assert.NoError(t, c.Close())
	}
}
