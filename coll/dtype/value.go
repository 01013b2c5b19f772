package dtype

import (
	"math"
	"strconv"
)

// Every NaN that arithmetic produces has these bits, so results do not depend
// on the CPU or on the order of two operands.
const (
	nan32 = 0x7FFFFFFF
	nan64 = 0x7FFFFFFFFFFFFFFF
)

// Decode returns the value of bits. It is exact, except for 64-bit integers beyond 2^53.
func (t Type) Decode(bits uint64) float64 {
	switch traits := &traitsOf[t]; {
	case traits.small != nil:
		return traits.small.decode(bits)
	case t == Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case t == Float64:
		return math.Float64frombits(bits)
	case traits.signed:
		return float64(t.signExtend(bits))
	}
	return float64(t.wrap(bits))
}

// Encode returns the bits of v in type t. A float rounds once, to nearest even;
// the 8-bit floats saturate, and every NaN becomes the type's one result NaN.
// An integer truncates and then wraps; NaN and the infinities give 0.
func (t Type) Encode(v float64) uint64 {
	switch small := traitsOf[t].small; {
	case small != nil:
		return small.encode(v)
	case t == Float32 && math.IsNaN(v):
		return nan32
	case t == Float32:
		return uint64(math.Float32bits(float32(v)))
	case t == Float64 && math.IsNaN(v):
		return nan64
	case t == Float64:
		return math.Float64bits(v)
	case math.IsNaN(v) || math.IsInf(v, 0):
		return 0
	}
	magnitude := math.Abs(v)
	if magnitude >= 1<<64 {
		magnitude = math.Mod(magnitude, 1<<64)
	}
	if v < 0 {
		return t.wrap(-uint64(magnitude))
	}
	return t.wrap(uint64(magnitude))
}

// Format returns the value of bits in decimal.
func (t Type) Format(bits uint64) string {
	switch {
	case t == Float64:
		return strconv.FormatFloat(t.Decode(bits), 'g', -1, 64)
	case t.IsFloat():
		return strconv.FormatFloat(t.Decode(bits), 'g', -1, 32)
	case traitsOf[t].signed:
		return strconv.FormatInt(t.signExtend(bits), 10)
	}
	return strconv.FormatUint(t.wrap(bits), 10)
}

func (t Type) spareBits() int { return 64 - 8*t.Size() }

func (t Type) wrap(bits uint64) uint64 { return bits << t.spareBits() >> t.spareBits() }

func (t Type) signExtend(bits uint64) int64 { return int64(bits<<t.spareBits()) >> t.spareBits() }
