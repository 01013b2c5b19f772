package dtype_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/goccl/goccl/coll/dtype"
)

// ieee is a type that can fuse a multiply and an add.
type ieee struct {
	dtype.Type
	fraction int
	infinity uint64
}

var fusing = []ieee{
	{dtype.Float16, 10, 0x7C00},
	{dtype.BFloat16, 7, 0x7F80},
	{dtype.Float32, 23, 0xFF << 23},
	{dtype.Float64, 52, 0x7FF << 52},
}

func (f ieee) sign() uint64 { return 1 << (8*f.Size() - 1) }

// exact returns the value of bits, taking infinity for the next power of two.
func (f ieee) exact(bits uint64) *big.Rat {
	if bits == f.infinity {
		largest := f.exact(bits - 1)
		return largest.Add(largest, new(big.Rat).Sub(largest, f.exact(bits-2)))
	}
	return new(big.Rat).SetFloat64(f.Decode(bits))
}

// nearest rounds v, which is not zero, by searching the codes. Ties go to the even one.
func (f ieee) nearest(v *big.Rat) uint64 {
	magnitude := new(big.Rat).Abs(v)
	below, above := uint64(0), f.infinity
	for above-below > 1 {
		if middle := (below + above) / 2; f.exact(middle).Cmp(magnitude) <= 0 {
			below = middle
		} else {
			above = middle
		}
	}
	code := below
	side := new(big.Rat).Add(magnitude, magnitude).Cmp(new(big.Rat).Add(f.exact(below), f.exact(above)))
	if side > 0 || side == 0 && below%2 == 1 {
		code = above
	}
	if v.Sign() < 0 {
		code |= f.sign()
	}
	return code
}

// draw returns a value of either sign whose magnitude's code is in [from, to].
func (f ieee) draw(t *rapid.T, name string, from, to uint64) uint64 {
	return rapid.Uint64Range(from, to).Draw(t, name) | f.sign()*rapid.Uint64Range(0, 1).Draw(t, name+" sign")
}

// operands draws finite, nonzero operands of a multiply-add.
func (f ieee) operands(t *rapid.T) (scalar, x, partial uint64) {
	one, binade := f.Encode(1), uint64(1)<<f.fraction
	switch rapid.IntRange(0, 2).Draw(t, "kind") {
	case 0: // anywhere: overflow and underflow
		return f.draw(t, "scalar", 1, f.infinity-1), f.draw(t, "x", 1, f.infinity-1), f.draw(t, "partial", 1, f.infinity-1)
	case 1: // all near 1: cancellation
		from, to := one-binade, one+binade
		return f.draw(t, "scalar", from, to), f.draw(t, "x", from, to), f.draw(t, "partial", from, to)
	}
	// The product is a tie that a tiny partial breaks: rounding twice gets it wrong.
	return f.draw(t, "scalar", one+binade/2, one+binade/2), f.draw(t, "x", one, one+binade/4) | 1, f.draw(t, "partial", 1, binade)
}

func TestMulAddMatchesExactArithmetic(t *testing.T) {
	for _, f := range fusing {
		t.Run(f.String(), rapid.MakeCheck(func(t *rapid.T) {
			for range 5 {
				scalar, x, partial := f.operands(t)
				product := new(big.Rat).Mul(f.exact(scalar), f.exact(x))
				plusPartial := func(v *big.Rat) uint64 {
					if sum := new(big.Rat).Add(v, f.exact(partial)); sum.Sign() != 0 {
						return f.nearest(sum)
					}
					return 0
				}
				require.Equal(t, plusPartial(product), f.MulAdd(scalar, x, partial, true), "fused")

				split := f.nearest(product)
				require.Equal(t, split, f.Hop(dtype.Prod, scalar, x), "product")
				if split&^f.sign() != f.infinity {
					split = plusPartial(f.exact(split))
				}
				require.Equal(t, split, f.MulAdd(scalar, x, partial, false), "split")
			}
		}))
	}
}

func TestMulAddRoundsOnce(t *testing.T) {
	for _, tt := range []struct {
		name                     string
		t                        dtype.Type
		scalar, x, partial, want float64
	}{
		{"a tie broken upward", dtype.Float32, 1 + 0x1p-12, 1 + 0x1p-12, 0x1p-100, 1 + 0x1p-11 + 0x1p-23},
		{"a tie broken downward", dtype.Float32, 1.5, 1 + 0x1p-23, -0x1p-100, 1.5 + 0x1p-23},
		{"a product just under half a unit", dtype.Float32, 0x1p-24 + 0x1p-47, 1 - 0x1p-23, 1 + 0x1p-23, 1 + 0x1p-23},
		{"a negative tie", dtype.BFloat16, -1 - 0x1p-4, 1 + 0x1p-4, -0x1p-100, -1 - 0x1p-3 - 0x1p-7},
		{"just short of overflow", dtype.Float32, 18631, 1801 * 0x1p103, -1, math.MaxFloat32},
	} {
		t.Run(tt.name, func(t *testing.T) {
			want := tt.t.Encode(tt.want)
			assert.Equal(t, want, tt.t.MulAdd(tt.t.Encode(tt.scalar), tt.t.Encode(tt.x), tt.t.Encode(tt.partial), true))
			assert.NotEqual(t, want, tt.t.Encode(math.FMA(tt.scalar, tt.x, tt.partial)), "this row does not catch double rounding")
		})
	}
}

var inf, nan, minusZero = math.Inf(1), math.NaN(), math.Copysign(0, -1)

func TestMulAddSpecialValues(t *testing.T) {
	for _, f := range fusing {
		for _, row := range [][4]float64{
			{minusZero, 1, minusZero, minusZero}, {minusZero, 1, 0, 0}, {2, 3, -6, 0},
			{inf, -2, 1, -inf}, {2, 3, -inf, -inf}, {inf, 0, 1, nan}, {inf, 1, -inf, nan}, {1, 1, nan, nan},
		} {
			for _, fused := range []bool{true, false} {
				assert.Equal(t, f.Encode(row[3]), f.MulAdd(f.Encode(row[0]), f.Encode(row[1]), f.Encode(row[2]), fused), "%v %v", f.Type, row)
			}
		}
	}
}

func TestOnlyWideFloatsFuse(t *testing.T) {
	for typ := range fp8 {
		scalar, x := typ.Encode(1.75), typ.Encode(1.75) // 3.0625 rounds to 3
		assert.Zero(t, typ.MulAdd(scalar, x, typ.Encode(-3), true), typ)
	}
	assert.Equal(t, uint64(45), dtype.Int8.MulAdd(3, 100, 1, true))
}

func TestWideFloatHops(t *testing.T) {
	for typ, resultNaN := range map[dtype.Type]uint64{dtype.Float32: 0x7FFFFFFF, dtype.Float64: 0x7FFFFFFFFFFFFFFF} {
		for _, tt := range []struct {
			op         dtype.Op
			a, b, want float64
		}{
			{dtype.Max, nan, -inf, -inf}, {dtype.Min, nan, 2, 2},
			{dtype.Max, minusZero, 0, 0}, {dtype.Min, minusZero, 0, minusZero},
			{dtype.Sum, minusZero, minusZero, minusZero}, {dtype.Avg, 1, 2, 3}, {dtype.PreMulSum, 1, 2, 3},
		} {
			a, b := typ.Encode(tt.a), typ.Encode(tt.b)
			assert.Equal(t, typ.Encode(tt.want), typ.Hop(tt.op, a, b), "%v %v", typ, tt)
			assert.Equal(t, typ.Encode(tt.want), typ.Hop(tt.op, b, a), "%v %v, swapped", typ, tt)
		}
		assert.Equal(t, resultNaN, typ.Hop(dtype.Sum, typ.Encode(inf), typ.Encode(-inf)))
		assert.Equal(t, resultNaN, typ.Hop(dtype.Max, resultNaN-1, resultNaN-2))
	}
}

func checkIntegerHops[T int8 | uint8 | int32 | uint32 | int64 | uint64](t *rapid.T) {
	typ := dtype.Of[T]()
	bits := func(v T) uint64 { return uint64(v) & (math.MaxUint64 >> (64 - 8*typ.Size())) }
	a, b := rapid.Make[T]().Draw(t, "a"), rapid.Make[T]().Draw(t, "b")
	for op, want := range map[dtype.Op]T{dtype.Sum: a + b, dtype.Prod: a * b, dtype.Max: max(a, b), dtype.Min: min(a, b)} {
		require.Equal(t, bits(want), typ.Hop(op, bits(a), bits(b)), "%v %v", typ, op)
	}
	ranks := rapid.IntRange(1, math.MaxInt8).Draw(t, "ranks")
	require.Equal(t, bits(a/T(ranks)), typ.Divide(bits(a), ranks), typ)
}

func TestIntegersMatchGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkIntegerHops[int8](t)
		checkIntegerHops[uint8](t)
		checkIntegerHops[int32](t)
		checkIntegerHops[uint32](t)
		checkIntegerHops[int64](t)
		checkIntegerHops[uint64](t)
	})
}

func TestDivideDoesNotNarrowTheRankCount(t *testing.T) {
	assert.Zero(t, dtype.Uint8.Divide(255, 257))
	assert.Equal(t, uint64(0xFF), dtype.Int8.Divide(0x80, 128))
}
