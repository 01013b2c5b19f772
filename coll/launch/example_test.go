package launch_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/launch"
)

// Under "mpirun -n 4", each of four processes would count 4.
func ExampleInit() {
	ctx := context.Background()
	c, err := launch.Init(ctx, sim.New(nil), nil)
	if err != nil {
		log.Fatal(err)
	}
	count := []int32{1}
	if err := c.Do(ctx, coll.AllReduce(coll.Host(count), coll.Host(count), coll.Sum)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("rank", c.Rank(), "counts", count[0])
	if err := c.Device().Close(); err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 counts 1
}
