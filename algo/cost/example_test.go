package cost_test

import (
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/cost"
)

func ExampleEstimate() {
	system, err := cost.Torus([]int{4, 4}, 50, time.Microsecond)
	if err != nil {
		log.Fatal(err)
	}
	ring, err := algo.Ring(algo.Params{Collective: algo.AllReduce, Ranks: 16})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cost.Estimate(ring, system, 16_000_000, nil))
	// Output: ring (Simple): 638µs, 4.23 times the lower bound; gpu 0 +x is busy for 94% of it <nil>
}

func ExampleChoose() {
	system, err := cost.Preset("a100", &cost.Cluster{Nodes: 16, NICs: 4, NICGbps: 100})
	if err != nil {
		log.Fatal(err)
	}
	for _, bytes := range []int64{1 << 10, 1 << 30} {
		report, err := cost.Choose(algo.AllReduce, system, bytes, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(bytes, report.Algorithm, report.Protocol)
	}
	// Output:
	// 1024 tree LL
	// 1073741824 ring Simple
}

func ExampleReadSystem() {
	fmt.Println(cost.ReadSystem(strings.NewReader(`{
		"version": 1,
		"name": "lab",
		"cluster": {
			"nodes": 4, "gpus_per_node": 2,
			"local": {"gb_per_s": 24, "latency_us": 2},
			"nics": {"count": 1, "gb_per_s": 12, "latency_us": 10}
		}
	}`)))
	// Output: lab: 4 x 2 GPUs on a switch at 24 GB/s, NICs of 1 x 12 GB/s <nil>
}
