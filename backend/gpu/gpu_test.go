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

// F20. This holds on a host with a GPU too.
func TestANamedLibraryIsTheOnlyOneTried(t *testing.T) {
	dir := t.TempDir()
	absent, text := filepath.Join(dir, "absent.so"), filepath.Join(dir, "text.so")
	require.NoError(t, os.WriteFile(text, []byte("this is no library, though it is long enough for a header"), 0o666))
	t.Setenv("NCCL_LIBRARY", text)
	for option, want := range map[string]string{
		absent: "cannot use " + absent + ", which Options.Library names: no such file or directory",
		"":     "cannot use " + text + ", which NCCL_LIBRARY names: it is not a whole shared library",
	} {
		opts := &gpu.Options{Library: option}
		report := gpu.Probe(opts)
		_, err := gpu.Open(opts)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, report.Problem)
		if native.Available() != nil {
			assert.Regexp(t, "CGO_ENABLED=1|need Linux", report.Problem)
			continue
		}
		assert.Contains(t, report.Problem, want)
		assert.Len(t, report.Attempts, 1)
	}
}

func TestEachAttemptIsListed(t *testing.T) {
	t.Setenv("NCCL_LIBRARY", "")
	report := gpu.Probe(nil)
	b, err := gpu.Open(nil)
	assert.NoError(t, b.Close())
	require.Equal(t, report.Problem == "", err == nil)
	assert.Equal(t, native.Available() == nil, len(report.Attempts) > 1)
	if err != nil {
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
