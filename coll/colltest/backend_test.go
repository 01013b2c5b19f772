package colltest

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

type skipRecorder struct {
	testing.TB
	reason string
}

func (t *skipRecorder) Skipf(format string, args ...any) {
	t.reason = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// The GPU here is a simulator with two devices.
func TestAGPUThatCannotServeGivesItsReason(t *testing.T) {
	t.Setenv("GOCCL_BACKEND", "gpu")
	linked, standIn := openGPU, sim.New(&sim.Options{Devices: 2})
	t.Cleanup(func() { openGPU = linked })
	for _, tt := range []struct {
		size int
		opts *Options
		err  error
		want string
	}{
		{2, nil, nil, ""},
		{2, nil, errNotLinked, "colltest: GOCCL_BACKEND is gpu, but: the test was built without the tag goccl_gpu"},
		{3, nil, nil, "colltest: the test needs 3 devices, and backend sim has 2"},
		{2, &Options{Needs: 1 << 63}, nil, `colltest: backend sim \(version .*\) lacks .+`},
	} {
		openGPU = func() (coll.Backend, error) { return standIn, tt.err }
		recorder, done := &skipRecorder{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			assert.Same(t, standIn, Backend(recorder, tt.size, tt.opts))
		}()
		<-done
		assert.Regexp(t, "^"+tt.want+"$", recorder.reason)
	}
}
