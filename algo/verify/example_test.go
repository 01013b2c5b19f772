package verify_test

import (
	"fmt"
	"log"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/verify"
)

func ExampleCheck() {
	spec := algo.Spec{Name: "exchange", Collective: algo.AllReduce, Ranks: 2, Chunks: 1}
	s, err := algo.Build(spec, func(p *algo.Rank) {
		l := p.Lane(p.ID+1, p.ID+1)
		l.Send(algo.In(0))
		l.RecvReduceCopy(algo.In(0), algo.Out(0))
		if p.ID == 1 {
			l.Reduce(algo.In(0), algo.Out(0)) // one too many
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verify.Check(s, nil))
	// Output:
	// AllReduce "exchange" on 2 ranks: failed
	//   doubled contribution: rank 1, lane 0, step 2: both operands already hold rank 1's in[0], so rank 1's out[0] counts it more than once
	//     this step: take in[0], take out[0], write out[0]
	//     one operand is from: rank 1, lane 0, step 1: receive from 0, take in[0], write out[0]
	//   wrong in all: 1 chunk of output
}

func ExampleCheck_capacity() {
	ring, err := algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 8})
	if err != nil {
		log.Fatal(err)
	}
	r := verify.Check(ring, &verify.Options{Capacity: 1})
	fmt.Println(r.Findings[0].Kind, "below capacity", r.LeastCapacity)
	// Output: deadlock below capacity 2
}
