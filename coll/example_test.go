package coll_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// Eight ranks average their gradients.
func Example() {
	err := coll.Run(context.Background(), sim.New(nil), 8, nil, func(ctx context.Context, c *coll.Comm) error {
		values := []float32{float32(c.Rank())}
		grads := coll.Host(values)
		if err := c.Do(ctx, coll.AllReduce(grads, grads, coll.Avg)); err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Println(values)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [3.5]
}

// One goroutine drives two ranks, which swap a value.
func ExampleGroup() {
	ctx := context.Background()
	comms, err := coll.InitAll(ctx, sim.New(nil), 2, nil)
	if err != nil {
		log.Fatal(err)
	}
	sent, received := []int32{10, 20}, make([]int32, 2)
	var g coll.Group
	for r, c := range comms {
		g.Add(c, c.Stream(), coll.Send(coll.Host(sent[r:r+1]), 1-r), coll.Recv(coll.Host(received[r:r+1]), 1-r))
	}
	err = g.Do(ctx)
	fmt.Println(received, err, comms[0].Close(), comms[1].Close())
	// Output: [20 10] <nil> <nil> <nil>
}
