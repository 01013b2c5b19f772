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
			kernels[i].abreast = 4
		case "prod":
			kernels[i].hop = func(acc, x, _ vec) { multiply(acc, f.unscaled(x)) }
			kernels[i].unroll, kernels[i].abreast = 1, 2
		case "split":
			kernels[i].unroll, kernels[i].abreast = 1, 2
		}
	}
	return kernels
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
	shift := math.Ldexp(1, f.dropped())
	if f.fnuz { // shorter, but it loses the sign of a zero
		set(dst, VMULPS, x, splatFloat(1-shift))
		set(dst, VFMADD231PS, x, splatFloat(shift))
		return
	}
	set(dst, VMULPS, x, splatFloat(shift+1))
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

// widen leaves the elements in an order that only narrow needs to know.
func (f float8) widen(raw Op) []vec {
	x := inRegister(raw)
	if f.topOfHalf {
		zero := inRegister(lanes8.splat(0))
		low, high := val(VPUNPCKLBW, zero, x), val(VPUNPCKHBW, zero, x)
		return append(widenHalves(low), widenHalves(high)...)
	}

	// A value is put together as a word: the sign, a wider exponent and the fraction.
	magnitude := val(VPAND, x, lanes8.splat(0x7F))
	var nan vec
	if f.fnuz {
		nan = val(VPCMPEQB, x, lanes8.splat(0x80))
	} else {
		nan = val(VPCMPEQB, magnitude, lanes8.splat(0x7F))
	}
	top := val(VPOR, val(VPAND, val(VPSRLW, x, U8(7-f.fraction)), lanes8.splat(1<<f.fraction)), nan)
	bottom := val(VPADDB, magnitude, lookUp(f.lifts(), val(VPMINUB, magnitude, lanes8.splat(15))))
	if f.fnuz {
		bottom = val(VPOR, bottom, nan)
	}
	var parts []vec
	for _, words := range []vec{val(VPUNPCKLBW, bottom, top), val(VPUNPCKHBW, bottom, top)} {
		parts = append(parts, val(VPSLLD, words, U8(f.dropped())))
		parts = append(parts, val(VPAND, val(VPSLLD, words, U8(f.dropped()-16)), lanes32.splat(0xFFFF0000&^(1<<f.dropped()-1))))
	}
	return parts
}

// lifts returns what to add to each of the first magnitudes to get its float32's exponent and fraction.
func (f float8) lifts() (table [16]byte) {
	for magnitude := range table {
		table[magnitude] = lift
		if magnitude < 1<<f.fraction {
			value := math.Ldexp(float64(magnitude)*f.smallestNormal(), -f.fraction)
			table[magnitude] = byte(math.Float32bits(float32(value))>>f.dropped()) - byte(magnitude)
		}
	}
	return table
}

// narrow returns the codes of values that the format holds exactly.
func (f float8) narrow(acc []vec) vec {
	if f.topOfHalf {
		// Undoes widen: an exact float16 has the code as its high byte.
		codes := func(low, high vec) vec {
			words := YMM()
			set(words.AsX(), VCVTPS2PH, low, nearestEven)
			return val(VPSRLW, val(VINSERTI128, words, val128(VCVTPS2PH, high, nearestEven), U8(1)), U8(8))
		}
		x := val(VPACKUSWB, codes(acc[0], acc[1]), codes(acc[2], acc[3]))
		nan := val(VPCMPGTB, val(VPAND, x, lanes8.splat(0x7F)), lanes8.splat(0x7C))
		return val(VPBLENDVB, x, lanes8.splat(0x7F), nan)
	}

	words := func(even, odd vec) vec { return val(VPBLENDW, val(VPSRLD, even, U8(16)), odd, U8(0xAA)) }
	magnitudes := func(even, odd vec) vec {
		lifted := val(VPSRLW, words(f.denormalize(even), f.denormalize(odd)), U8(f.dropped()-16))
		return val(VPSUBW, lifted, lanes16.splat(lift))
	}
	sign := val(VPAND, val(VPACKSSWB, words(acc[0], acc[1]), words(acc[2], acc[3])), lanes8.splat(0x80))
	magnitude := val(VPACKUSWB, magnitudes(acc[0], acc[1]), magnitudes(acc[2], acc[3])) // NaN saturates
	nan := uint64(0x7F)
	if f.fnuz {
		sign, nan = val(VPSIGNB, sign, magnitude), 0x80
	}
	return val(VPBLENDVB, val(VPOR, magnitude, sign), lanes8.splat(nan), magnitude)
}

// denormalize returns |x|, but for a subnormal the number whose fraction is its code.
func (f float8) denormalize(x vec) vec {
	abs := val(VPAND, x, lanes32.splat(1<<31-1))
	return val(VPMAXSD, abs, val(VMULPS, val(VADDPS, abs, splatFloat(f.smallestNormal())), splatFloat(0.5)))
}
