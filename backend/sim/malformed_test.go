package sim_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// movedRoot breaks Launch's contract: the new root has no send buffer.
type movedRoot struct{ coll.Backend }

func (b movedRoot) Launch(ctx context.Context, l *backend.Launch) error {
	l.Calls[0].Peer = 1
	return b.Backend.Launch(ctx, l)
}

func TestAMalformedLaunchFailsRatherThanHangs(t *testing.T) {
	for _, count := range []int{1, 1 << 20} { // run under the mutex, and shared
		err := coll.Run(t.Context(), movedRoot{sim.New(nil)}, 2, nil, func(ctx context.Context, c *coll.Comm) error {
			x := coll.Host(make([]float32, count))
			return c.Do(ctx, coll.Broadcast(x, x, 0))
		})
		var e *coll.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, backend.InternalError, e.Code())
		assert.ErrorContains(t, err, "the executor panicked")
	}
}
