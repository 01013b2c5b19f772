package testvectors_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

func load(t *testing.T) *testvectors.Vectors {
	t.Helper()
	v, err := testvectors.Load()
	require.NoError(t, err)
	return v
}

func TestEveryRowIsRead(t *testing.T) {
	v := load(t)
	hops := map[dtype.Type]int{}
	for _, h := range v.Hops {
		assert.Len(t, h.A, len(h.Want))
		assert.Len(t, h.B, len(h.Want))
		hops[h.Type] += len(h.Want) / h.Type.Size()
	}
	assert.Equal(t, map[dtype.Type]int{
		dtype.Float8E4M3: 4 << 16, dtype.Float8E5M2: 4 << 16, dtype.Float16: 4 * 2048, dtype.BFloat16: 4 * 2048,
	}, hops)
	assert.Len(t, v.Digests, 16)
	assert.Len(t, v.Decodings, 4*256)
	assert.Len(t, v.Encodings, 6156)
	assert.Len(t, v.AvgScalars, 6*69)
	assert.Len(t, v.IntegerAvgs, 183)
}

func TestManifestListsEveryFile(t *testing.T) {
	manifest, err := fs.ReadFile(testvectors.Files(), "manifest.json")
	require.NoError(t, err)
	paths, err := fs.Glob(testvectors.Files(), "*/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		assert.Contains(t, string(manifest), fmt.Sprintf("%q", path))
	}
}
