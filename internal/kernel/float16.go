package kernel

import (
	"math"
	"sync"

	"github.com/goccl/goccl/coll/dtype"
)

// The 16-bit floats compute in float32. That has over twice their precision, so
// a sum or a product may be rounded to it first.

const (
	infinityFloat16  = 0x7C00
	infinityBFloat16 = 0x7F80
	nan16            = 0x7FFF
)

var float16Values struct {
	once sync.Once
	of   [1 << 16]float32
}

func widenFloat16() *[1 << 16]float32 {
	float16Values.once.Do(func() {
		for bits := range float16Values.of {
			float16Values.of[bits] = float32(dtype.Float16.Decode(uint64(bits)))
		}
	})
	return &float16Values.of
}

func narrowFloat16(v float32) uint16 {
	bits := math.Float32bits(v)
	abs := bits &^ (1 << 31)
	code := min((abs+0xFFF+abs>>13&1)>>13-(127-15)<<10, infinityFloat16)
	if abs < (127-14)<<23 {
		// The last place of 0.5 is the smallest subnormal.
		code = math.Float32bits(math.Float32frombits(abs) + 0.5)
	} else if v != v {
		return nan16
	}
	return uint16(code | (bits-abs)>>16)
}

//go:norace
func hopFloat16(f form, outBytes, aBytes, bBytes []byte) {
	out, value := view[uint16](outBytes), widenFloat16()
	a, b := view[uint16](aBytes)[:len(out)], view[uint16](bBytes)[:len(out)]
	if f == sum {
		for i := range out {
			out[i] = narrowFloat16(value[a[i]] + value[b[i]])
		}
		return
	}
	for i := range out {
		out[i] = narrowFloat16(value[a[i]] * value[b[i]])
	}
}

//go:norace
func scaleFloat16(outBytes, xBytes []byte, scalar uint16) {
	out, value := view[uint16](outBytes), widenFloat16()
	factor := value[scalar]
	for i, x := range view[uint16](xBytes)[:len(out)] {
		out[i] = narrowFloat16(factor * value[x])
	}
}

//go:norace
func mulAddFloat16(outBytes, accBytes, xBytes []byte, scalar uint16) {
	out, value := view[uint16](outBytes), widenFloat16()
	acc, x := view[uint16](accBytes)[:len(out)], view[uint16](xBytes)[:len(out)]
	factor := float64(value[scalar])
	for i := range out {
		product, partial := factor*float64(value[x[i]]), float64(value[acc[i]])
		if result := float32(product + partial); mayBeFalseTie(float64(result), product, partial, belowTie(10)) {
			out[i] = uint16(dtype.Float16.MulAdd(uint64(scalar), uint64(x[i]), uint64(acc[i]), true))
		} else {
			out[i] = narrowFloat16(result)
		}
	}
}

func widenBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

func narrowBFloat16(v float32) uint16 {
	if v != v {
		return nan16
	}
	bits := math.Float32bits(v)
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

//go:norace
func hopBFloat16(f form, outBytes, aBytes, bBytes []byte) {
	out := view[uint16](outBytes)
	a, b := view[uint16](aBytes)[:len(out)], view[uint16](bBytes)[:len(out)]
	if f == sum {
		for i := range out {
			out[i] = narrowBFloat16(widenBFloat16(a[i]) + widenBFloat16(b[i]))
		}
		return
	}
	for i := range out {
		out[i] = narrowBFloat16(widenBFloat16(a[i]) * widenBFloat16(b[i]))
	}
}

//go:norace
func scaleBFloat16(outBytes, xBytes []byte, scalar uint16) {
	out, factor := view[uint16](outBytes), widenBFloat16(scalar)
	for i, x := range view[uint16](xBytes)[:len(out)] {
		out[i] = narrowBFloat16(factor * widenBFloat16(x))
	}
}

//go:norace
func mulAddBFloat16(outBytes, accBytes, xBytes []byte, scalar uint16) {
	out := view[uint16](outBytes)
	acc, x := view[uint16](accBytes)[:len(out)], view[uint16](xBytes)[:len(out)]
	factor := float64(widenBFloat16(scalar))
	for i := range out {
		product, partial := factor*float64(widenBFloat16(x[i])), float64(widenBFloat16(acc[i]))
		if result := float32(product + partial); mayBeFalseTie(float64(result), product, partial, belowTie(7)) {
			out[i] = uint16(dtype.BFloat16.MulAdd(uint64(scalar), uint64(x[i]), uint64(acc[i]), true))
		} else {
			out[i] = narrowBFloat16(result)
		}
	}
}
