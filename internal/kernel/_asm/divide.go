package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way

	"github.com/goccl/goccl/internal/kernel/_asm/layout"
)

// quotient returns the kernel that divides its first operand by a kernel.divisor.
func quotient(l lanes, signed bool) arithmetic {
	var shift vec
	c := plain(l)
	c.unroll = 2
	c.factor = func(divisor Mem) vec {
		shift = val128(VMOVQ, divisor.Offset(layout.ShiftOffset))
		if l.size == 1 {
			return val(VPBROADCASTW, divisor)
		}
		return val(l.broadcast, divisor)
	}
	unsigned := func(x, multiplier vec) vec {
		if l.size == 1 {
			even := val(VPMULHUW, val(VPAND, x, lanes16.splat(0xFF)), multiplier)
			return val(VPOR, even, val(VPSLLW, val(VPMULHUW, val(VPSRLW, x, U8(8)), multiplier), U8(8)))
		}
		multiplyHigh, shiftRight := multiplyHigh32, VPSRLD
		if l.size == 8 {
			multiplyHigh, shiftRight = multiplyHigh64, VPSRLQ
		}
		high := multiplyHigh(x, multiplier)
		return val(shiftRight, val(l.add, val(shiftRight, val(l.sub, x, high), U8(1)), high), shift)
	}
	return arithmetic{codec: c, form: "quotient", scale: func(x, multiplier vec) {
		if !signed {
			set(x, VMOVDQU, unsigned(x, multiplier))
			return
		}
		negative := val(l.greater, inRegister(l.splat(0)), x)
		abs := val(l.sub, val(VPXOR, x, negative), negative)
		set(x, l.sub, val(VPXOR, unsigned(abs, multiplier), negative), negative)
	}}
}

func highHalves(x vec) vec { return val(VPSRLQ, x, U8(32)) }

// multiplyHigh32 needs the same y in every lane.
func multiplyHigh32(x, y vec) vec {
	return val(VPBLENDD, highHalves(val(VPMULUDQ, x, y)), val(VPMULUDQ, highHalves(x), y), U8(0xAA))
}

func multiplyHigh64(x, y vec) vec {
	xHigh, yHigh := highHalves(x), highHalves(y)
	middle := val(VPADDQ, val(VPMULUDQ, xHigh, y), highHalves(val(VPMULUDQ, x, y)))
	other := val(VPADDQ, val(VPMULUDQ, x, yHigh), val(VPAND, middle, lanes64.splat(1<<32-1)))
	return val(VPADDQ, val(VPADDQ, val(VPMULUDQ, xHigh, yHigh), highHalves(middle)), highHalves(other))
}
