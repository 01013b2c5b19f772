package verify_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo/msccl"
	"github.com/goccl/goccl/algo/verify"
)

// The verdicts are those of SOURCES.md beside the files.
func TestMSCCLSamples(t *testing.T) {
	paths, err := filepath.Glob("../../../shared/data/msccl/*.xml")
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("../shared/data/msccl is absent")
	}
	bad := map[string]verify.Kind{"bad-missing-allreduce-3.xml": verify.Missing, "bad-race-allgather-4.xml": verify.Race}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := os.Open(path)
			require.NoError(t, err)
			defer func() { assert.NoError(t, file.Close()) }()
			s, err := msccl.Read(file)
			require.NoError(t, err)
			r := verify.Check(s, nil)
			if kind, ok := bad[filepath.Base(path)]; ok {
				require.ErrorIs(t, r.Err(), verify.ErrWrong)
				assert.Equal(t, kind, r.Findings[0].Kind)
				assert.Positive(t, r.Findings[0].Line)
			} else {
				assert.NoError(t, r.Err())
			}
		})
	}
}
