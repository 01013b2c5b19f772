package sim_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// The values follow NCCL's debug.cc, nccl_common.h and parsers.
func TestParamsReadTheEnvironmentAsNCCLDoes(t *testing.T) {
	const unset, subsystems, levels = "unset", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_TIMESTAMP_LEVELS"
	b := sim.New(nil)
	for _, tt := range []struct {
		key, setting, text string
		value              any
	}{
		{"NCCL_DEBUG", unset, "<unknown>", nil},
		{"NCCL_DEBUG", " version ", "VERSION", nil},
		{subsystems, unset, "INIT,ENV,BOOTSTRAP", uint64(0x1081)},
		{subsystems, "net, alloc_host,,Coll", "COLL,NET,ALLOC_HOST", uint64(0x20012)},
		{subsystems, "NET,NOTHING", "INIT,ENV,BOOTSTRAP", uint64(0x1081)},
		{subsystems, "all", "ALL", ^uint64(0)},
		{subsystems, "^ALL", "NONE", uint64(0)},
		{levels, unset, "WARN", uint32(4)},
		{levels, "ALL", "ALL", uint32(0x3E)},
		{levels, "^WARN", "VERSION,INFO,ABORT,TRACE", ^uint32(4)},
		{"NCCL_DEBUG_TIMESTAMP_FORMAT", unset, "[%F %T] ", "[%F %T] "},
		{"NCCL_DEBUG_TIMESTAMP_FORMAT", "%T", "%T", "%T"},
		{"NCCL_SET_THREAD_NAME", "t", "TRUE", nil},
		{"NCCL_SET_THREAD_NAME", "yes", "FALSE", nil},
		{"NCCL_NO_CACHE", unset, "", ""},
	} {
		if t.Setenv(tt.key, tt.setting); tt.setting == unset {
			require.NoError(t, os.Unsetenv(tt.key))
		}
		param, err := coll.LookupParam(b, tt.key)
		assert.NoError(t, err)
		assert.Equal(t, coll.Param{Key: tt.key, Text: tt.text, Value: tt.value}, param, tt.setting)
	}
	_, err := coll.LookupParam(b, "NCCL_ALGO")
	assert.ErrorIs(t, err, coll.ErrInvalidArgument)

	for dumpAll, listed := range map[string]int{"0": 6, "true": 9} {
		t.Setenv("NCCL_PARAM_DUMP_ALL", dumpAll)
		params, err := coll.Params(b)
		assert.NoError(t, err)
		assert.Len(t, params, listed)
	}
}

// logEachLevel makes a communicator and a call, and revokes.
func logEachLevel(t *testing.T, b coll.Backend) {
	t.Helper()
	require.NoError(t, coll.Run(t.Context(), b, 1, &coll.Config{CommName: "world"}, func(ctx context.Context, c *coll.Comm) error {
		data := coll.Host([]int32{1, 2})
		assert.NoError(t, c.Do(ctx, coll.AllReduce(data, data, coll.Sum)))
		return c.Revoke()
	}))
}

func TestLoggerGetsEachLevel(t *testing.T) {
	var text strings.Builder
	b := sim.New(&sim.Options{Logger: slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	require.NoError(t, coll.ReloadDebug(b), "leaves the Logger alone")
	logEachLevel(t, b)
	assert.Regexp(t, `level=INFO msg="communicator made" comm=world size=1\n`+
		`.*level=DEBUG msg="call queued" call=AllReduce comm=world rank=0 site=params_test.go:\d+ count=2 type=int32\n`+
		`.*level=WARN msg="communicator revoked" comm=world rank=0 error=.*revoked the communicator`, text.String())
}

func TestNCCLDebugChoosesWhatGoesToStderr(t *testing.T) {
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	b := sim.New(nil)
	for setting, levels := range map[string]int{"": 0, "VERSION": 0, "loud": 0, "warn": 1, "INFO": 2, "TRACE": 3} {
		file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		require.NoError(t, err)
		os.Stderr = file
		t.Setenv("NCCL_DEBUG", setting)
		require.NoError(t, coll.ReloadDebug(b))
		logEachLevel(t, b)
		logEachLevel(t, sim.New(nil))
		require.NoError(t, file.Close())
		text, err := os.ReadFile(file.Name())
		require.NoError(t, err)
		for i, message := range []string{"communicator revoked", "communicator made", "call=AllReduce"} {
			assert.Equal(t, 2*min(max(levels-i, 0), 1), strings.Count(string(text), message), "%s under %q", message, setting)
		}
	}
}
