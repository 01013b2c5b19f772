package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
)

// float8 is an 8-bit float, accumulated as float32: 16 elements in two registers.
type float8 struct {
	fraction, bias int
	largest        float64
	fnuz           bool
	// Accumulators hold values times 2^scale, where that makes widening cheaper.
	scale int
	// toHalves converts 16 codes to float16, times 2^scale. It is nil for the FNUZ types.
	toHalves func(raw Op) vec
}

var (
	e4m3     = float8{fraction: 3, bias: 7, largest: 448, scale: -8, toHalves: e4m3ToHalves}
	e5m2     = float8{fraction: 2, bias: 15, largest: 57344, toHalves: e5m2ToHalves}
	e4m3fnuz = float8{fraction: 3, bias: 8, largest: 240, fnuz: true}
	e5m2fnuz = float8{fraction: 2, bias: 16, largest: 57344, fnuz: true}
)

func e5m2ToHalves(raw Op) vec { return val(VPSLLW, val(VPMOVZXBW, raw), U8(8)) }

func e4m3ToHalves(raw Op) vec {
	// The exponent's top bit gets a copy of the sign. Adding one to the magnitude
	// carries into that bit only for NaN, so the XOR leaves it set only there.
	x := val(VPSLLW, val(VPMOVSXBW, raw), U8(7))
	return val(VPXOR, x, val(VPAND, val(VPADDW, x, lanes16.splat(0x80)), lanes16.splat(0x4000)))
}

func (f float8) smallestNormal() float64 { return math.Ldexp(1, 1-f.bias+f.scale) }

// dropped is how many of float32's fraction bits the format lacks.
func (f float8) dropped() int { return 23 - f.fraction }

// rebias is what float32's exponent field has more than the format's.
func (f float8) rebias() uint64 { return uint64(127-f.bias+f.scale) << 23 }

func (f float8) kernels() []arithmetic {
	var high, low vec
	c := codec{
		lanes: lanes8, width: 16, unroll: 4, widen: f.widen, narrow: f.narrow,
		setup: func() {
			limit := math.Ldexp(f.largest, f.scale)
			high, low = val(VMOVDQU, splatFloat(limit)), val(VMOVDQU, splatFloat(-limit))
		},
		factor: func(scalar Mem) vec { return f.unscaled(f.widenLow(val128(VPBROADCASTB, scalar))) },
	}
	// VMINPS and VMAXPS pass on a NaN in their last operand.
	saturate := func(x vec) vec { return val(VMAXPS, low, val(VMINPS, high, x)) }
	multiply := func(x, y vec) { f.roundProduct(x, saturate(val(VMULPS, x, y))) }
	kernels := ring(c, func(x, y vec) { f.roundSum(x, saturate(val(VADDPS, x, y))) }, multiply)
	for i := range kernels {
		if kernels[i].form == "prod" {
			kernels[i].hop = func(acc, x, _ vec) { multiply(acc, f.unscaled(x)) }
		}
	}
	return kernels
}

func (f float8) unscaled(x vec) vec {
	if f.scale == 0 {
		return x
	}
	return val(VMULPS, x, splatFloat(math.Ldexp(1, -f.scale)))
}

// roundSum keeps the leading bits by Veltkamp's split, which breaks ties to even.
// A sum in the subnormal range is exact already.
func (f float8) roundSum(dst, x vec) {
	large := val(VMULPS, x, splatFloat(math.Ldexp(1, f.dropped())+1))
	set(dst, VSUBPS, large, val(VSUBPS, large, x))
}

// roundProduct adds and subtracts a number whose last place is that of the result.
func (f float8) roundProduct(dst, x vec) {
	binade := val(VPMAXSD, val(VPAND, x, lanes32.splat(0x7F800000)), splatFloat(f.smallestNormal()))
	multiple := splatFloat(math.Ldexp(1.5, f.dropped()))
	sign := val(VPAND, x, lanes32.splat(1<<31)) // for a result of zero
	set(x, VFMADD231PS, binade, multiple)
	set(x, VFNMADD231PS, binade, multiple)
	set(dst, VPOR, x, sign)
}

func (f float8) widen(raw Op) []vec {
	if f.fnuz {
		x := inRegister(raw, XMM)
		return []vec{f.widenLow(x), f.widenLow(val128(VPUNPCKHQDQ, x, x))}
	}
	halves := f.toHalves(raw)
	return []vec{val(VCVTPH2PS, halves.AsX()), val(VCVTPH2PS, val128(VEXTRACTI128, halves, U8(1)))}
}

// widenLow widens the first 8 codes.
func (f float8) widenLow(raw vec) vec {
	if !f.fnuz {
		return val(VCVTPH2PS, f.toHalves(raw).AsX())
	}
	code := val(VPMOVSXBD, raw)
	shifted := val(VPSLLD, val(VPAND, code, lanes32.splat(0x7F)), U8(f.dropped()))
	normal := val(VPADDD, shifted, lanes32.splat(f.rebias()))
	// Read as if it had a leading 1, a subnormal v is (v + smallestNormal) / 2.
	abs := val(VPMINSD, normal, val(VSUBPS, val(VADDPS, normal, normal), splatFloat(f.smallestNormal())))
	nan := val(VPCMPEQD, code, lanes32.splat(0xFFFFFF80))
	return val(VPOR, val(VPOR, abs, val(VPAND, code, lanes32.splat(1<<31))), nan)
}

func (f float8) narrow(acc []vec) vec {
	words := val(VPERMQ, val(VPACKUSDW, f.encode(acc[0]), f.encode(acc[1])), U8(0xD8))
	return val128(VPACKUSWB, words.AsX(), val128(VEXTRACTI128, words, U8(1)))
}

// encode returns the codes of values that the format holds exactly.
func (f float8) encode(x vec) vec {
	abs := val(VPAND, x, lanes32.splat(1<<31-1))
	subnormal := val(VMULPS, val(VADDPS, abs, splatFloat(f.smallestNormal())), splatFloat(0.5))
	magnitude := val(VPSRLD, val(VPSUBD, val(VPMAXSD, abs, subnormal), lanes32.splat(f.rebias())), U8(f.dropped()))
	sign, nan := val(VPSRLD, val(VPXOR, x, abs), U8(24)), uint64(0x7F)
	if f.fnuz {
		sign, nan = val(VPSIGND, sign, magnitude), 0x80
	}
	return val(VBLENDVPS, val(VPOR, magnitude, sign), lanes32.splat(nan), val(VCMPPS, x, x, unordered))
}
