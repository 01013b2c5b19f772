package msccl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/goccl/goccl/algo/msccl"
	"github.com/stretchr/testify/require"
)

func TestSamples(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/data/msccl/*.xml")
	if len(paths) == 0 {
		t.Skip("../shared/data/msccl is absent")
	}
	for _, path := range paths {
		f, err := os.Open(path)
		require.NoError(t, err)
		_, err = msccl.Read(f)
		require.NoError(t, err, path)
		require.NoError(t, f.Close())
	}
}
