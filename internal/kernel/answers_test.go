package kernel

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

func knownAnswers(t *testing.T) *testvectors.Vectors {
	t.Helper()
	vectors, err := testvectors.Load()
	require.NoError(t, err)
	return vectors
}

func lone(t dtype.Type, bits uint64) []byte { return elements(t, 1, func(int) uint64 { return bits }) }

func TestKnownHops(t *testing.T) {
	all := knownAnswers(t).Hops
	require.NotEmpty(t, all)
	eachImplementation(t, func(t *testing.T, impl implementation) {
		for _, hops := range all {
			got := make([]byte, len(hops.Want))
			impl.find(hops.Type, hops.Op, false).Combine(got, hops.A, hops.B)
			assert.Equal(t, -1, firstDifference(hops.Type, got, hops.Want), "%v %v", hops.Type, hops.Op)
			if hops.Op != dtype.Sum || hops.Type == dtype.Float8E5M2 { // there, 1*Inf saturates
				continue
			}
			for _, fuse := range []bool{false, true} {
				clear(got)
				impl.find(hops.Type, dtype.PreMulSum, fuse).Fold(got, hops.A, []Input{{hops.B, hops.Type.Encode(1)}})
				assert.Equal(t, -1, firstDifference(hops.Type, got, hops.Want), "%v PreMulSum by 1", hops.Type)
			}
		}
	})
}

func TestKnownDigests(t *testing.T) {
	checkDigests(t, func(rowStep int) bool { return rowStep > 1 })
}

func TestKnownDigestsOfFullTables(t *testing.T) {
	if os.Getenv("GOCCL_FULL_TABLES") != "1" {
		t.Skip("hashing every pair of 16-bit floats takes minutes: set GOCCL_FULL_TABLES=1")
	}
	checkDigests(t, func(rowStep int) bool { return rowStep == 1 })
}

func checkDigests(t *testing.T, wanted func(rowStep int) bool) {
	digests := slices.DeleteFunc(knownAnswers(t).Digests, func(d testvectors.Digest) bool { return !wanted(d.RowStep) })
	require.NotEmpty(t, digests)
	eachImplementation(t, func(t *testing.T, impl implementation) {
		for _, digest := range digests {
			t.Run(fmt.Sprint(digest.Type, "/", digest.Op), func(t *testing.T) {
				t.Parallel()
				assert.Equal(t, digest.SHA256[:], hashTable(impl.find(digest.Type, digest.Op, false), digest.RowStep))
			})
		}
	})
}

func hashTable(r *Reducer, rowStep int) []byte {
	const codes = 1 << 16
	b := elements(r.typ, codes, func(i int) uint64 { return uint64(i) })
	row, hash := make([]byte, len(b)), sha256.New()
	for a := 0; a < codes; a += rowStep {
		r.typ.Store(row, 0, uint64(a))
		for filled := 2; filled < len(row); filled *= 2 {
			copy(row[filled:], row[:filled])
		}
		r.Combine(row, row, b)
		if cpu.IsBigEndian {
			for i := range codes {
				binary.LittleEndian.PutUint16(row[2*i:], uint16(r.typ.Load(row, i)))
			}
		}
		hash.Write(row)
	}
	return hash.Sum(nil)
}

// A float Avg of a one on a single rank, and zero on the others, is the scalar.
func TestKnownAvgScalars(t *testing.T) {
	all := knownAnswers(t).AvgScalars
	require.NotEmpty(t, all)
	eachImplementation(t, func(t *testing.T, impl implementation) {
		for _, avg := range all {
			typ, scalar := avg.Type, avg.Type.AvgScalar(avg.Ranks)
			got := lone(typ, math.MaxUint64)
			impl.find(typ, dtype.PreMulSum, true).Fold(got, nil, []Input{{lone(typ, 0), scalar}, {lone(typ, typ.Encode(1)), scalar}})
			require.Equal(t, avg.Bits, typ.Load(got, 0), "%v over %d ranks", typ, avg.Ranks)
		}
	})
}

func TestKnownIntegerAvgs(t *testing.T) {
	all := knownAnswers(t).IntegerAvgs
	require.NotEmpty(t, all)
	eachImplementation(t, func(t *testing.T, impl implementation) {
		for _, avg := range all {
			r, got := impl.find(avg.Type, dtype.Sum, false), lone(avg.Type, 0)
			for _, input := range avg.Inputs {
				r.Fold(got, got, []Input{{Data: lone(avg.Type, input)}})
			}
			require.Equal(t, avg.Sum, avg.Type.Load(got, 0), avg)
			r.Divide(got, len(avg.Inputs))
			require.Equal(t, avg.Avg, avg.Type.Load(got, 0), avg)
		}
	})
}

// Kernels take no float32, so these answers reach them as products: wherever two
// codes multiply to a listed float32, the result must be its listed code.
func TestKnownConversions(t *testing.T) {
	type typedValue struct {
		typ  dtype.Type
		bits uint32
	}
	vectors, impls := knownAnswers(t), implementations()
	codeOf := map[typedValue]uint64{}
	for _, e := range vectors.Encodings {
		codeOf[typedValue{e.Type, math.Float32bits(e.Value)}] = e.Saturated
	}
	byType := map[dtype.Type][]testvectors.Decoding{}
	for _, d := range vectors.Decodings {
		byType[d.Type] = append(byType[d.Type], d)
	}
	require.Len(t, byType, 4)
	for typ, decodings := range byType {
		var a, b, want []byte
		for _, x := range decodings {
			for _, y := range decodings {
				if code, ok := codeOf[typedValue{typ, math.Float32bits(x.Value * y.Value)}]; ok && !math.IsNaN(float64(x.Value*y.Value)) {
					a, b, want = append(a, byte(x.Bits)), append(b, byte(y.Bits)), append(want, byte(code))
				}
			}
		}
		require.Greater(t, len(want), 10000, typ)
		for _, impl := range impls {
			got := make([]byte, len(want))
			impl.find(typ, dtype.Prod, false).Combine(got, a, b)
			assert.Equal(t, -1, firstDifference(typ, got, want), "%s %v", impl.name, typ)
		}
	}
}
