package gpu_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/gpu"
	"github.com/goccl/goccl/backend/gpu/internal/native"
	"github.com/goccl/goccl/coll"
)

// F20. The named files come first, so this holds on a host with a GPU too.
func TestEachAttemptIsListed(t *testing.T) {
	dir := t.TempDir()
	absent, text := filepath.Join(dir, "absent.so"), filepath.Join(dir, "text.so")
	require.NoError(t, os.WriteFile(text, []byte("this is no library, though it is long enough for a header"), 0o666))
	t.Setenv("NCCL_LIBRARY", text)
	opts := &gpu.Options{Library: absent}
	report := gpu.Probe(opts)
	b, err := gpu.Open(opts)
	assert.NoError(t, b.Close())
	assert.Equal(t, report.Problem == "", err == nil)
	if why := native.Available(); why != nil {
		assert.ErrorContains(t, err, why.Error())
		assert.Regexp(t, "CGO_ENABLED=1|need Linux", report.Problem)
		return
	}
	require.GreaterOrEqual(t, len(report.Attempts), 3)
	assert.Equal(t, absent+" (Options.Library): no such file or directory", report.Attempts[0].String())
	assert.Contains(t, report.Attempts[1].String(), text+" (NCCL_LIBRARY): it is not a whole shared library")
	if err != nil {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		for _, attempt := range report.Attempts {
			assert.ErrorContains(t, err, attempt.String())
		}
	}
}

func TestBackendNotFromOpen(t *testing.T) {
	for _, b := range []*gpu.Backend{nil, {}} {
		_, err := coll.NewID(b)
		assert.ErrorContains(t, err, "not made by gpu.Open")
		_, err = coll.InitAll(t.Context(), b, 1, nil)
		assert.ErrorIs(t, err, coll.ErrInvalidArgument)
		assert.NoError(t, b.Close())
	}
}

func TestReportText(t *testing.T) {
	report := gpu.Report{
		Name: "NCCL", Version: "2.27.3", Library: "/lib/libnccl.so.2", Missing: []string{"ncclGather", "ncclScatter"},
		Devices:  []gpu.Device{{Name: "H100", Architecture: "sm90", UUID: "ab"}},
		Attempts: []gpu.Attempt{{Source: "NCCL_LIBRARY", File: "/x", Failure: "gone"}, {Source: "the process"}},
	}
	assert.Equal(t, `status          ready
library         NCCL 2.27.3 /lib/libnccl.so.2
device 0        H100, sm90, UUID ab
missing         ncclGather, ncclScatter
tried           /x (NCCL_LIBRARY): gone
                the process: loaded
`, report.String())
}
