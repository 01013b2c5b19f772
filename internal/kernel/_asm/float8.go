package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
)

// float8 is an 8-bit float, accumulated as float32: a vector of them in four registers.
type float8 struct {
	fraction, bias int
	largest        float64
	fnuz           bool
	// topOfHalf says that a code is the high byte of a float16, which the CPU converts.
	topOfHalf bool
}

var (
	e4m3     = float8{fraction: 3, bias: 7, largest: 448}
	e5m2     = float8{fraction: 2, bias: 15, largest: 57344, topOfHalf: true}
	e4m3fnuz = float8{fraction: 3, bias: 8, largest: 240, fnuz: true}
	e5m2fnuz = float8{fraction: 2, bias: 16, largest: 57344, fnuz: true}
)

// lift is added to a magnitude, to make room below it for the subnormals as normal numbers.
const lift = 0x80

// scale says that accumulators hold values times 2^scale, which spares widen an addition.
// No value, nor the product of a scaled and an unscaled one, is subnormal as a float32.
func (f float8) scale() int {
	if f.topOfHalf {
		return 0
	}
	return lift>>f.fraction + f.bias - 127
}

func (f float8) smallestNormal() float64 { return math.Ldexp(1, 1-f.bias+f.scale()) }

// dropped is how many of float32's fraction bits the format lacks.
func (f float8) dropped() int { return 23 - f.fraction }

func (f float8) kernels() []arithmetic {
	var high, low vec
	c := codec{
		lanes: lanes8, unroll: 2, widen: f.widen, narrow: f.narrow,
		setup: func() {
			limit := math.Ldexp(f.largest, f.scale())
			high, low = val(VMOVDQU, splatFloat(limit)), val(VMOVDQU, splatFloat(-limit))
		},
		factor: func(scalar Mem) vec { return f.unscaled(f.widen(val(VPBROADCASTB, scalar))[0]) },
	}
	// VMINPS and VMAXPS pass on a NaN in their last operand.
	saturate := func(x vec) vec { return val(VMAXPS, low, val(VMINPS, high, x)) }
	multiply := func(x, y vec) { f.roundProduct(x, saturate(val(VMULPS, x, y))) }
	kernels := ring(c, func(x, y vec) { f.roundSum(x, saturate(val(VADDPS, x, y))) }, multiply)
	for i := range kernels {
		switch kernels[i].form {
		case "sum":
			kernels[i].abreast, kernels[i].shortcut = 4, f.sums()
		case "prod":
			kernels[i].hop = func(acc, x, _ vec) { multiply(acc, f.unscaled(x)) }
			kernels[i].unroll, kernels[i].abreast = 1, 2
		case "split":
			kernels[i].unroll, kernels[i].abreast = 1, 2
		}
	}
	return kernels
}

// sums takes magnitudes up to a power of two, of which all operands together stay in range.
func (f float8) sums() *shortcut {
	const operands = 9 // a partial result and kernel.MaxInputs
	limit := uint64(math.Ilogb(f.largest/operands)+f.bias) << f.fraction
	var peak, lowest vec
	return &shortcut{
		dropped: f.dropped(), signedZero: !f.fnuz, narrow: f.narrow,
		start: func() {
			if peak = inRegister(lanes8.splat(0)); f.fnuz {
				lowest = inRegister(lanes8.splat(0))
			}
		},
		widen: func(raw Op) []vec {
			x := inRegister(raw)
			magnitude := val(VPAND, x, lanes8.splat(0x7F))
			if set(peak, VPMAXUB, peak, magnitude); f.fnuz {
				set(lowest, VPMINSB, lowest, x)
			}
			if f.topOfHalf {
				return f.widen(x)
			}
			return f.assemble(f.top(x), f.bottom(magnitude))
		},
		refuse: func([]vec) vec {
			large := val(VPCMPGTB, peak, lanes8.splat(limit))
			if f.fnuz {
				return val(VPOR, large, val(VPCMPEQB, lowest, lanes8.splat(0x80)))
			}
			return large
		},
	}
}

func (f float8) unscaled(x vec) vec {
	if f.scale() == 0 {
		return x
	}
	return val(VMULPS, x, splatFloat(math.Ldexp(1, -f.scale())))
}

// roundSum keeps the leading bits by Veltkamp's split, which breaks ties to even.
// A sum in the subnormal range is exact already.
func (f float8) roundSum(dst, x vec) {
	set(dst, VMULPS, x, splatFloat(math.Ldexp(1, f.dropped())+1))
	set(dst, VSUBPS, dst, val(VSUBPS, dst, x))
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
