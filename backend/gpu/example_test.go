package gpu_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goccl/goccl/backend/gpu"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// A program runs on the GPUs if the host has any, and else on the simulator.
func ExampleOpen() {
	b, ranks := coll.Backend(sim.New(nil)), 4
	if gpus, err := gpu.Open(nil); err == nil {
		defer gpus.Close() //nolint:errcheck // the work is done by then
		b, ranks = gpus, gpus.Info().Devices
	}
	err := coll.Run(context.Background(), b, ranks, nil, func(ctx context.Context, c *coll.Comm) error {
		lowest := []int32{int32(c.Rank() + 7)}
		err := c.Do(ctx, coll.AllReduce(coll.Host(lowest), coll.Host(lowest), coll.Min))
		if c.Rank() == 0 {
			fmt.Println(lowest)
		}
		return err
	})
	if err != nil {
		log.Print(err)
	}
	// Output: [7]
}

func ExampleProbe() {
	report := gpu.Probe(&gpu.Options{Library: "/no/such/libnccl.so.2"})
	fmt.Println("usable:", report.Problem == "", "devices:", len(report.Devices))
	// Output: usable: false devices: 0
}
