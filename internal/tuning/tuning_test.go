package tuning

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/internal/schedule"
)

// The expected times are worked out from the constants in NCCL's graph/tuning.cc.
func TestTime(t *testing.T) {
	const gib = 1 << 30
	for _, tt := range []struct {
		name   string
		system string
		call   Call
		micros float64
	}{
		{"LL latency", "a100", Call{schedule.AllReduce, 8, 0, 8, true, true}, 6.6 + 14*0.6},
		{"Simple bandwidth", "a100", Call{schedule.AllReduce, 8, 0, gib, true, true}, 56 + gib/(1000*240*8/14.0)},
		{"LL128 in between", "a100", Call{schedule.AllReduce, 8, 0, 8 << 20, true, false}, 40.6 + (8<<20)/(1000*220.8*8/14)},
		{"half the steps", "h100", Call{schedule.AllGather, 8, 0, gib, true, false}, 8.4 + 7*3.4 + gib/(1000*370.8*8/7)},
		{"a chain has one latency", "a100", Call{schedule.Broadcast, 8, 0, gib, true, false}, 8.4 + 3.4 + gib/(1000*240.0)},
		{"the tree wins across nodes", "a100", Call{schedule.AllReduce, 512, 8, 8, true, true}, 6.8 + 2*(7*0.6+6*5)},
		{"the ring across nodes", "a100", Call{schedule.AllReduce, 512, 8, 8, true, false}, 6.6 + (1022-126)*1 + 126*2.7},
		{"the ring's plateau", "a100", Call{schedule.AllReduce, 16, 8, gib, true, false}, 1.4*(8.4+28*3.4+2*14) + gib/(1000*200*16/30.0)},
		{"the tree's size factor", "a100", Call{schedule.AllReduce, 8, 0, 256 << 20, false, true}, 8.4 + 2*7*4 + (256<<20)/(1000*220.8*0.9/2)},
		{"one rank", "h100", Call{schedule.AllReduce, 1, 0, gib, true, true}, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			assert.InDelta(t, tt.micros, float64(Systems[tt.system].Time(tt.call))/float64(time.Microsecond), 0.01)
		})
	}
}
