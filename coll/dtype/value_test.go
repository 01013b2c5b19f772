package dtype_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/x448/float16"

	"github.com/goccl/goccl/coll/dtype"
)

func TestDecodeEvery16BitCode(t *testing.T) {
	for code := range uint64(1 << 16) {
		half, brain := float16.Frombits(uint16(code)).Float32(), math.Float32frombits(uint32(code)<<16)
		if got := dtype.Float16.Decode(code); !identical(got, float64(half)) {
			t.Fatalf("float16 %#x is %v, want %v", code, got, half)
		}
		if got := dtype.BF16FromBits(uint16(code)).Float32(); !identical(got, brain) {
			t.Fatalf("bfloat16 %#x is %v, want %v", code, got, brain)
		}
	}
}

func TestEncodeAroundEvery16BitMidpoint(t *testing.T) {
	for _, f := range fusing[:2] {
		for code := range f.infinity {
			step := f.Decode(code+1) - f.Decode(code)
			if code+1 == f.infinity {
				step = f.Decode(code) - f.Decode(code-1)
			}
			middle := f.Decode(code) + step/2
			for v, want := range map[float64]uint64{
				f.Decode(code): code, math.Nextafter(middle, 0): code, middle: code + code%2, math.Nextafter(middle, inf): code + 1,
			} {
				if got, negated := f.Encode(v), f.Encode(-v); got != want || negated != want|f.sign() {
					t.Fatalf("%v encodes ±%v as %#x and %#x, want %#x with each sign", f.Type, v, got, negated, want)
				}
			}
		}
	}
}

func TestEncode(t *testing.T) {
	for _, tt := range []struct {
		name string
		t    dtype.Type
		v    float64
		want uint64
	}{
		{"truncates", dtype.Int32, -2.9, 0xFFFFFFFE},
		{"wraps", dtype.Int8, 200, 200},
		{"wraps below zero", dtype.Uint8, -1, 255},
		{"above the signed range", dtype.Uint64, 0x1p63 + 2048, 1<<63 + 2048},
		{"beyond 64 bits", dtype.Int64, 0x1p64 + 4096, 4096},
		{"integer NaN", dtype.Int64, nan, 0},
		{"integer infinity", dtype.Uint32, -inf, 0},
		{"overflows", dtype.Float32, -1e300, 0xFF800000},
		{"far beyond the range", dtype.Float16, math.MaxFloat64, 0x7C00},
		{"far below the range", dtype.BFloat16, -math.SmallestNonzeroFloat64, 0x8000},
		{"rounds once, not through float32", dtype.Float8E4M3, 1.0625 + 0x1p-40, 0x39},
		{"no negative zero", dtype.Float8E4M3FNUZ, -1e-30, 0},
	} {
		assert.Equal(t, tt.want, tt.t.Encode(tt.v), tt.name)
	}
	assert.Equal(t, uint16(0x3EAB), dtype.ToBF16(1.0/3).Bits())
}

func TestDecodeAndFormat(t *testing.T) {
	for _, tt := range []struct {
		t     dtype.Type
		bits  uint64
		value float64
		text  string
	}{
		{dtype.Int8, 0x80, -128, "-128"},
		{dtype.Uint8, 0x80, 128, "128"},
		{dtype.Int32, 0xFFFFFFFF, -1, "-1"},
		{dtype.Int64, math.MaxInt64, 0x1p63, "9223372036854775807"},
		{dtype.Uint64, math.MaxUint64, 0x1p64, "18446744073709551615"},
		{dtype.Float16, 0xFC00, -inf, "-Inf"},
		{dtype.BFloat16, 0x8000, minusZero, "-0"},
		{dtype.Float32, 0x3DCCCCCD, float64(float32(0.1)), "0.1"},
		{dtype.Float64, 0x3FF0000000000001, 1 + 0x1p-52, "1.0000000000000002"},
		{dtype.Float8E5M2FNUZ, 0x80, nan, "NaN"},
	} {
		assert.True(t, identical(tt.value, tt.t.Decode(tt.bits)), "%+v", tt)
		assert.Equal(t, tt.text, tt.t.Format(tt.bits))
	}
}
