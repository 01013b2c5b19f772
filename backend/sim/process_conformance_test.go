package sim_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll/conformance"
)

// The suite's expected bits come from the order that the simulator declares, so passing
// it here and in one process means that the two agree.
func TestConformanceOverTCP(t *testing.T) {
	const orders = "^(field|groups|rounding)|^channels/.*Reduce"
	for seed, tt := range []struct {
		name       string
		options    sim.Options
		perProcess int
		filter     string
	}{
		{"a process for each rank", sim.Options{}, 1, ""},
		{"two ranks in each", sim.Options{}, 2, ""},
		{"stepped", sim.Options{Stepped: true}, 2, orders},
		{"rings", sim.Options{Channels: 4, Rings: [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}, {1, 3, 0, 2}}}, 1, orders},
		{"tree", sim.Options{Algorithm: "allreduce:tree", Channels: 2, RanksPerNode: 1, SplitMultiply: true}, 1, orders},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			conformance.Test(t, sim.New(&tt.options), &conformance.Options{
				Quick: os.Getenv("GOCCL_FULL") == "", Filter: tt.filter, Seed: uint64(seed), Timeout: 10e9,
				Start: func(ctx context.Context, _ string, size int, rank rankFunc) error {
					processes := make([]int, size)
					for i := range processes {
						processes[i] = i % ((size + tt.perProcess - 1) / tt.perProcess)
					}
					return errors.Join(runOn(ctx, simulators(&tt.options, processes...), rank)...)
				},
			})
		})
	}
}
