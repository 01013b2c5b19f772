package sim_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// BenchmarkAllReduce times a blocking float32 Sum on Host buffers, with a goroutine for
// each rank. The stepped executor is the peer.
func BenchmarkAllReduce(b *testing.B) {
	for _, executor := range []string{"fused", "stepped"} {
		for _, ranks := range []int{1, 2, 8, 64} {
			for _, bytes := range []int{1 << 10, 64 << 10, 1 << 20, 16 << 20} {
				b.Run(fmt.Sprintf("%s/ranks=%d/bytes=%d", executor, ranks, bytes), func(b *testing.B) {
					timeAllReduce(b, &sim.Options{Stepped: executor == "stepped"}, ranks, bytes)
				})
			}
		}
	}
}

func timeAllReduce(b *testing.B, opts *sim.Options, ranks, bytes int) {
	b.Helper()
	b.SetBytes(int64(bytes))
	b.ReportAllocs()
	err := coll.Run(b.Context(), sim.New(opts), ranks, nil, func(ctx context.Context, c *coll.Comm) error {
		send, recv := make([]float32, bytes/4), make([]float32, bytes/4)
		for i := range send {
			send[i] = 1
		}
		call := coll.AllReduce(coll.Host(send), coll.Host(recv), coll.Sum)
		for i := range b.N + 1 {
			if err := c.Do(ctx, call); err != nil {
				return err
			}
			if i == 0 && c.Rank() == 0 {
				b.ResetTimer()
			}
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
}
