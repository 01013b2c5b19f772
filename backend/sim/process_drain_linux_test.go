package sim_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func init() { scenarios["receive"] = receiveFromRankZero }

// receiveFromRankZero never waits in a call, since polling enlarges a socket's buffer.
func receiveFromRankZero(ctx context.Context, c *coll.Comm, r role) error {
	say(c.Enqueue(ctx, c.Stream(), coll.Recv(given(c.Device().Alloc(dtype.Int8, r.Count)), 0)) == nil)
	select {}
}

// The system drops what a socket has yet to send if its process exits and the peer then speaks.
func TestSyncWaitsUntilEachCommunicatorsDataHaveLeft(t *testing.T) {
	const count = 1 << 20
	var least, usual int
	if text, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_rmem"); errorOnly(fmt.Sscan(string(text), &least, &usual)) != nil || usual > count/2 {
		t.Skip("a frozen process's socket may take all the data")
	}
	t.Parallel()
	ctx, b := inTime(t), sim.New(nil)
	id, pairID := given(coll.NewID(b)), given(coll.NewID(b))
	receiver := startChild(t, role{Scenario: "receive", ID: &id, Rank: 1, Size: 2, Count: count})
	third := make(chan error)
	go func() {
		pair := given(initOn(ctx, t, sim.New(nil), pairID, 1, 2))
		third <- pair.Do(ctx, coll.Recv(coll.Host(make([]int8, 1)), 0))
	}()
	c := given(initOn(ctx, t, b, id, 0, 2))
	pair, s, x := given(coll.Init(ctx, c.Device(), pairID, 0, 2, nil)), c.Stream(), given(c.Device().Alloc(dtype.Int8, count))
	require.True(t, heard[bool](t, receiver))
	require.NoError(t, freeze(receiver))
	given(syscall.Wait4(receiver.Process.Pid, nil, syscall.WUNTRACED, nil))

	require.NoError(t, errors.Join(s.Copy(ctx, x, coll.Host(make([]int8, count))), c.Enqueue(ctx, s, coll.Send(x, 1)), pair.Enqueue(ctx, s, coll.Send(x.Slice(0, 1), 1))))
	var thawed atomic.Bool
	time.AfterFunc(300*time.Millisecond, func() {
		thawed.Store(true)
		_ = receiver.Process.Signal(syscall.SIGCONT) // or Sync fails
	})
	require.NoError(t, s.Sync(ctx))
	assert.True(t, thawed.Load())
	require.NoError(t, <-third)
}
