// The race detector makes these sweeps of pure arithmetic too slow.
//go:build !race

package dtype_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSampledTables(t *testing.T) { checkDigests(t, 257) }

func TestFullTables(t *testing.T) {
	if os.Getenv("GOCCL_FULL_TABLES") != "1" {
		t.Skip("all 2^32 pairs of each 16-bit type and operator take minutes; set GOCCL_FULL_TABLES=1 to check them")
	}
	checkDigests(t, 1)
}

func checkDigests(t *testing.T, rowStep int) {
	checked := 0
	for _, d := range loadVectors(t).Digests {
		if d.RowStep != rowStep {
			continue
		}
		checked++
		t.Run(fmt.Sprint(d.Type, d.Op), func(t *testing.T) {
			t.Parallel()
			hash, row := sha256.New(), make([]byte, 2<<16)
			for a := 0; a <= math.MaxUint16; a += rowStep {
				for b := range uint64(1 << 16) {
					binary.LittleEndian.PutUint16(row[2*b:], uint16(d.Type.Hop(d.Op, uint64(a), b)))
				}
				hash.Write(row)
			}
			assert.Equal(t, d.SHA256[:], hash.Sum(nil))
		})
	}
	assert.Equal(t, 8, checked, "two types by four operators")
}
