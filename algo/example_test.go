package algo_test

import (
	"fmt"
	"log"

	"github.com/goccl/goccl/algo"
)

func ExampleRing() {
	s, err := algo.Ring(algo.Params{Collective: algo.Reduce, Ranks: 3, Root: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(s)
	// Output:
	// ring: Reduce, ranks 3, chunks 1, root 1, in or out of place
	// rank 0, lane 0, channel 0
	//   1 x receive from 2, take in[0], send to 1
	// rank 1, lane 0, channel 0
	//   1 x receive from 0, take in[0], write out[0]
	// rank 2, lane 0, channel 0
	//   1 x take in[0], send to 0
}

// Each rank sends every other its block directly, and reduces the blocks that arrive.
func ExampleBuild() {
	const n = 3
	spec := algo.Spec{Name: "direct", Collective: algo.ReduceScatter, Ranks: n, Chunks: n, Scratch: n - 1}
	s, err := algo.Build(spec, func(p *algo.Rank) {
		transfer := p.Lane(0, 0).From(p.ID-1, -1).To(p.ID+1, 1)
		transfer.Times(n - 1).Send(algo.In(p.ID + 1).Step(1))
		transfer.Times(n - 1).Recv(algo.Scratch(0).Step(1))

		sum := p.Lane(0, 0)
		sum.Copy(algo.In(p.ID), algo.Out(0))
		sum.Times(n-1).After(transfer, n-1, 1).Reduce(algo.Scratch(0).Step(1), algo.Out(0))
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(s)
	// Output:
	// direct: ReduceScatter, ranks 3, chunks 3, scratch 2
	// rank 0, lane 0, channel 0
	//   2 x take in[1 step 1], send to 1 step 1
	//   2 x receive from 2 step -1, write scratch[0 step 1]
	// rank 0, lane 1, channel 0
	//   1 x take in[0], write out[0]
	//   2 x after lane 0[2 step 1], take scratch[0 step 1], take out[0], write out[0]
	// rank 1, lane 0, channel 0
	//   2 x take in[2 step 1], send to 2 step 1
	//   2 x receive from 0 step -1, write scratch[0 step 1]
	// rank 1, lane 1, channel 0
	//   1 x take in[1], write out[0]
	//   2 x after lane 0[2 step 1], take scratch[0 step 1], take out[0], write out[0]
	// rank 2, lane 0, channel 0
	//   2 x take in[0 step 1], send to 0 step 1
	//   2 x receive from 1 step -1, write scratch[0 step 1]
	// rank 2, lane 1, channel 0
	//   1 x take in[2], write out[0]
	//   2 x after lane 0[2 step 1], take scratch[0 step 1], take out[0], write out[0]
}
