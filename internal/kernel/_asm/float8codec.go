package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
)

// widen leaves the elements in an order that only narrow needs to know.
func (f float8) widen(raw Op) []vec {
	x := inRegister(raw)
	if f.topOfHalf {
		even := val(VPSLLW, x, U8(8))
		set(x, VPAND, x, lanes16.splat(0xFF00))
		return append(widenHalves(even), widenHalves(x)...)
	}

	magnitude := val(VPAND, x, lanes8.splat(0x7F))
	if f.fnuz {
		nan := val(VPCMPEQB, x, lanes8.splat(0x80))
		return f.assemble(val(VPOR, f.top(x), nan), val(VPOR, f.bottom(magnitude), nan))
	}
	return f.assemble(val(VPOR, f.top(x), val(VPCMPEQB, magnitude, lanes8.splat(0x7F))), f.bottom(magnitude))
}

// top and bottom are the bytes of a word that ends in a float32's sign, exponent and leading fraction bits.
func (f float8) top(x vec) vec {
	return val(VPAND, val(VPSRLW, x, U8(7-f.fraction)), lanes8.splat(1<<f.fraction))
}

func (f float8) bottom(magnitude vec) vec {
	return val(VPADDB, magnitude, lookUp(f.lifts(), val(VPMINUB, magnitude, lanes8.splat(15))))
}

func (f float8) assemble(top, bottom vec) []vec {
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
		x := val(VPOR, val(VPSRLW, narrowHalves(acc[:2]), U8(8)), val(VPAND, narrowHalves(acc[2:]), lanes16.splat(0xFF00)))
		nan := val(VPCMPGTB, val(VPAND, x, lanes8.splat(0x7F)), lanes8.splat(0x7C))
		return val(VPBLENDVB, x, lanes8.splat(0x7F), nan)
	}

	magnitudes := func(pair []vec) vec {
		words := highWords([]vec{f.denormalize(pair[0]), f.denormalize(pair[1])})
		return val(VPSUBW, val(VPSRLW, words, U8(f.dropped()-16)), lanes16.splat(lift))
	}
	sign := val(VPAND, val(VPACKSSWB, highWords(acc[:2]), highWords(acc[2:])), lanes8.splat(0x80))
	magnitude := val(VPACKUSWB, magnitudes(acc[:2]), magnitudes(acc[2:])) // NaN saturates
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
