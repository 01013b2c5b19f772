package msccl_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo/msccl"
	"github.com/goccl/goccl/algo/verify"
)

// TestSamples reads files of RCCL, Azure and msccl-tools, of which those named bad-* are wrong.
func TestSamples(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/data/msccl/*.xml")
	if len(paths) == 0 {
		t.Skip("../shared/data/msccl is absent")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			s := read(t, string(data))
			if strings.HasPrefix(filepath.Base(path), "bad-") {
				require.ErrorIs(t, msccl.Write(new(strings.Builder), s, nil), verify.ErrWrong)
				return
			}
			back := read(t, write(t, s, nil))
			assert.Equal(t, s.String(), back.String())
			assert.Equal(t, inner(s).Shape(), inner(back).Shape())
			if len(data) < 50e3 {
				custom := regexp.MustCompile(`coll="\w+"`).ReplaceAllString(string(data), `coll="custom"`)
				assert.Equal(t, s.Spec(), read(t, custom).Spec())
			}
		})
	}
}
