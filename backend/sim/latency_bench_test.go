package sim_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// BenchmarkSmallCall is the fixed cost of each way to all-reduce 8 bytes of device memory.
func BenchmarkSmallCall(b *testing.B) {
	const queueDepth = 1024
	for _, way := range []string{"Do", "Enqueue"} {
		for _, ranks := range []int{2, 8, 64} {
			b.Run(fmt.Sprintf("%s/ranks=%d", way, ranks), func(b *testing.B) {
				require.NoError(b, coll.Run(b.Context(), sim.New(nil), ranks, nil, func(ctx context.Context, c *coll.Comm) error {
					zeros, s := coll.Host(make([]float32, 4)), c.Stream()
					x, err := c.Device().Alloc(zeros.Type(), zeros.Len())
					err = errors.Join(err, s.Copy(ctx, x, zeros), s.Sync(ctx))
					calls := []coll.Call{coll.AllReduce(x.Slice(0, 2), x.Slice(2, 4), coll.Sum)}
					for i := 1; i <= b.N && err == nil; i++ {
						if way == "Do" {
							err = c.Do(ctx, calls...)
						} else if err = c.Enqueue(ctx, s, calls...); err == nil && i%queueDepth == 0 {
							err = s.Sync(ctx)
						}
					}
					return err
				}))
			})
		}
	}
}
