package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// backendFlags are the flags that choose a backend and set its options.
type backendFlags struct {
	name    string
	rings   []string
	options sim.Options
}

func (f *backendFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.name, "backend", "sim", "the backend's `name`: sim is the simulator")
	flags.StringVar(&f.options.Algorithm, "algo", "", "the algorithm's `name`: ring, tree, or a list as in NCCL_ALGO (default ring)")
	flags.IntVar(&f.options.Channels, "channels", 1, "the most channels that share a call")
	flags.StringArrayVar(&f.rings, "ring", nil, "the `ranks` in ring order, such as 0,2,1,3; repeat it for more channels")
	flags.IntVar(&f.options.RanksPerNode, "ranks-per-node", 0, "consecutive ranks in each node of the tree (default all)")
	flags.BoolVar(&f.options.SplitMultiply, "split-multiply", false, "round the product of avg and mulsum before adding it")
	flags.BoolVar(&f.options.Stepped, "stepped", false, "move every chunk from rank to rank: slower, with the same results")
}

// open returns the backend. The simulator checks its options in the first call.
func (f *backendFlags) open() (coll.Backend, error) {
	switch f.name {
	case "sim":
	case "gpu":
		return nil, errors.New("--backend gpu: this build has only the simulator; use --backend sim")
	default:
		return nil, fmt.Errorf("--backend %q: unknown backend; this build has only sim", f.name)
	}
	options := f.options
	if options.Channels < 1 {
		return nil, fmt.Errorf("--channels %d: want at least 1", options.Channels)
	}
	// Only AllReduce has a tree, so NCCL's own "tree" would fail every other call.
	if strings.EqualFold(strings.TrimSpace(options.Algorithm), "tree") {
		options.Algorithm = "allreduce:tree"
	}
	for _, text := range f.rings {
		ring, err := parseRing(text)
		if err != nil {
			return nil, err
		}
		options.Rings = append(options.Rings, ring)
	}
	return sim.New(&options), nil
}

func parseRing(text string) ([]int, error) {
	var ring []int
	for field := range strings.SplitSeq(text, ",") {
		rank, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || rank < 0 {
			return nil, fmt.Errorf("--ring %q: %q is not a rank; want a list such as 0,2,1,3", text, field)
		}
		ring = append(ring, rank)
	}
	return ring, nil
}
