package testvectors_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/diff"
)

// A file becomes a regression test by being in the directory, whatever its name.
func TestRecordings(t *testing.T) {
	dir, found := os.DirFS("recordings"), 0
	require.NoError(t, fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(path, ".md") {
			return err
		}
		found++
		t.Run(path, func(t *testing.T) {
			file, err := dir.Open(path)
			require.NoError(t, err)
			defer func() { require.NoError(t, file.Close()) }()
			report, err := diff.Check(t.Context(), file)
			require.NoError(t, err)
			t.Log(report)
			require.NoError(t, report.Err())
		})
		return nil
	}))
	require.Positive(t, found)
}
