package colltest

import (
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// openGPU is replaced in builds that link the GPU backend.
var openGPU = func() (coll.Backend, error) { return nil, errNotLinked }

var errNotLinked = errors.New("the test was built without the tag goccl_gpu")

// Backend returns the backend that the environment chooses, for a test that starts its
// own ranks. It skips the test, with the reason, if that backend has fewer than size
// devices or lacks what opts needs.
func Backend(t testing.TB, size int, opts *Options) coll.Backend {
	t.Helper()
	if opts == nil {
		opts = new(Options)
	}
	switch name := setting("GOCCL_BACKEND"); strings.ToLower(name) {
	case "", "sim":
		return simulator(t, opts.Sim)
	case "gpu":
	default:
		t.Fatalf("colltest: GOCCL_BACKEND is %q, want sim or gpu", name)
	}
	if len(opts.Sim.Faults) > 0 || opts.Sim.Trace != nil {
		t.Skip("colltest: the test injects faults or takes a trace, which needs the simulator")
	}
	b, err := openGPU()
	if err != nil {
		t.Skipf("colltest: GOCCL_BACKEND is gpu, but: %v", err)
	}
	switch info := b.Info(); {
	case info.Devices < size:
		t.Skipf("colltest: the test needs %d devices, and backend %s has %d", size, info.Name, info.Devices)
	case !info.Features.Has(opts.Needs):
		t.Skipf("colltest: backend %s (version %v) lacks %v", info.Name, info.Version, opts.Needs&^info.Features)
	}
	return b
}

func setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func simulator(t testing.TB, opts sim.Options) *sim.Backend {
	t.Helper()
	if text := setting("GOCCL_SHUFFLE"); text != "" {
		on, err := strconv.ParseBool(text)
		if err != nil {
			t.Fatalf("colltest: GOCCL_SHUFFLE is %q, want 0 or 1", text)
		}
		opts.Shuffle = opts.Shuffle || on
	}
	if opts.Seed == 0 && (opts.Shuffle || len(opts.Faults) > 0) {
		opts.Seed = Seed(t)
	}
	for _, f := range opts.Faults {
		t.Logf("colltest: injecting: %v", f)
	}
	if dir := setting("GOCCL_TRACE"); dir != "" {
		if opts.Trace == nil {
			opts.Trace = new(sim.Trace)
		}
		t.Cleanup(func() { saveTrace(t, dir, opts.Trace) })
	}
	return sim.New(&opts)
}

var processSeed = sync.OnceValue(func() uint64 { return 1 + rand.Uint64N(1e9) })

// Seed returns GOCCL_SEED, or else a number chosen at random for the process, and logs
// how to repeat it. Pass it to [sim.RandomFault].
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := processSeed()
	if text := setting("GOCCL_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("colltest: GOCCL_SEED is %q, want a whole number", text)
		}
	}
	t.Logf("colltest: repeat this run with GOCCL_SEED=%d", seed)
	return seed
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func saveTrace(t testing.TB, dir string, trace *sim.Trace) {
	t.Helper()
	name := unsafeInFileName.ReplaceAllString(t.Name(), "_")
	err := os.MkdirAll(dir, 0o777)
	var file *os.File
	if err == nil {
		file, err = os.CreateTemp(dir, name[:min(len(name), 200)]+"-*.json")
	}
	if err == nil {
		err = errors.Join(trace.WriteJSON(file), file.Close())
	}
	if err != nil {
		t.Errorf("colltest: saving the trace: %v", err)
		return
	}
	t.Logf("colltest: trace in %s", file.Name())
}
