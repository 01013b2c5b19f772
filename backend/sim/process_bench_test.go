package sim_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// repeatAllReduce has all ranks do what rank 0 asks for.
func repeatAllReduce(ctx context.Context, c *coll.Comm, count, times int, started func()) error {
	order := []int64{int64(count), int64(times)}
	err := c.Do(ctx, coll.Broadcast(coll.Host(order), coll.Host(order), 0))
	if err != nil {
		return err
	}
	in, out := make([]float32, order[0]), make([]float32, order[0])
	for i := range in {
		in[i] = 1
	}
	for i := int64(-2); i < order[1] && err == nil; i++ {
		if i == 0 {
			started()
		}
		err = c.Do(ctx, coll.AllReduce(coll.Host(in), coll.Host(out), coll.Sum))
	}
	if got := out[len(out)-1]; err == nil && got != float32(c.Size()) {
		return fmt.Errorf("the sum is %v", got)
	}
	return err
}

func follow(ctx context.Context, c *coll.Comm, _ role) (err error) {
	for err == nil {
		err = repeatAllReduce(ctx, c, 0, 0, func() {})
	}
	return err
}

func BenchmarkAllReduceAcrossProcesses(b *testing.B) {
	for _, ranks := range []int{2, 8} {
		b.Run(fmt.Sprintf("ranks=%d", ranks), func(b *testing.B) {
			ctx, simulator := b.Context(), sim.New(nil)
			id := given(coll.NewID(simulator))
			for rank := 1; rank < ranks; rank++ {
				startChild(b, role{Scenario: "follow", ID: &id, Rank: rank, Size: ranks})
			}
			c := given(initOn(ctx, b, simulator, id, 0, ranks))
			for bytes := 1 << 10; bytes <= 16<<20; bytes *= 4 {
				b.Run(fmt.Sprintf("KiB=%d", bytes>>10), func(b *testing.B) {
					b.SetBytes(int64(bytes))
					b.ReportAllocs()
					require.NoError(b, repeatAllReduce(ctx, c, bytes/4, b.N, b.ResetTimer))
				})
			}
		})
	}
}
