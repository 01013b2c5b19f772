package dtype_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

func loadVectors(t *testing.T) *testvectors.Vectors {
	v, err := testvectors.Load()
	require.NoError(t, err)
	return v
}

func TestHopVectors(t *testing.T) {
	all := loadVectors(t).Hops
	require.NotEmpty(t, all)
	for _, h := range all {
		t.Run(fmt.Sprint(h.Type, h.Op), func(t *testing.T) {
			for i := range len(h.Want) / h.Type.Size() {
				a, b, want := h.Type.Load(h.A, i), h.Type.Load(h.B, i), h.Type.Load(h.Want, i)
				if got := h.Type.Hop(h.Op, a, b); got != want {
					t.Fatalf("Hop(%#x, %#x) = %#x, want %#x", a, b, got, want)
				}
			}
		})
	}
}

type eightBits interface {
	Bits() uint8
	Float32() float32
	String() string
}

type conversions struct {
	round    func(float32) eightBits
	fromBits func(uint8) eightBits
}

func conversionsOf[T eightBits](round func(float32) T, fromBits func(uint8) T) conversions {
	return conversions{func(v float32) eightBits { return round(v) }, func(bits uint8) eightBits { return fromBits(bits) }}
}

var fp8 = map[dtype.Type]conversions{
	dtype.Float8E4M3:     conversionsOf(dtype.ToE4M3, dtype.E4M3FromBits),
	dtype.Float8E5M2:     conversionsOf(dtype.ToE5M2, dtype.E5M2FromBits),
	dtype.Float8E4M3FNUZ: conversionsOf(dtype.ToE4M3FNUZ, dtype.E4M3FNUZFromBits),
	dtype.Float8E5M2FNUZ: conversionsOf(dtype.ToE5M2FNUZ, dtype.E5M2FNUZFromBits),
}

// identical tells the zeros apart, and takes all NaNs as one.
func identical[F float32 | float64](a, b F) bool {
	x, y := float64(a), float64(b)
	return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
}

func TestDecodeVectors(t *testing.T) {
	all := loadVectors(t).Decodings
	require.NotEmpty(t, all)
	for _, d := range all {
		x := fp8[d.Type].fromBits(uint8(d.Bits))
		require.True(t, identical(d.Type.Decode(d.Bits), float64(d.Value)), "Decode of %+v", d)
		require.True(t, identical(x.Float32(), d.Value), "Float32 of %+v", d)
		require.Equal(t, fmt.Sprint(d.Value), x.String())
	}
}

func TestEncodeVectors(t *testing.T) {
	all := loadVectors(t).Encodings
	require.NotEmpty(t, all)
	for _, e := range all {
		require.Equal(t, e.Saturated, e.Type.Encode(float64(e.Value)), "%+v", e)
		require.Equal(t, uint8(e.Saturated), fp8[e.Type].round(e.Value).Bits(), "%+v", e)
	}
}

func TestAvgVectors(t *testing.T) {
	v := loadVectors(t)
	require.NotEmpty(t, v.AvgScalars)
	for _, s := range v.AvgScalars {
		assert.Equal(t, s.Bits, s.Type.AvgScalar(s.Ranks), "%+v", s)
	}
	require.NotEmpty(t, v.IntegerAvgs)
	for _, avg := range v.IntegerAvgs {
		sum := avg.Inputs[0]
		for _, input := range avg.Inputs[1:] {
			sum = avg.Type.Hop(dtype.Avg, sum, input)
		}
		assert.Equal(t, avg.Sum, sum, "%+v", avg)
		assert.Equal(t, avg.Avg, avg.Type.Divide(sum, len(avg.Inputs)), "%+v", avg)
	}
}
