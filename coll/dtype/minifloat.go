package dtype

import "math"

// minifloat describes a binary floating-point format of up to 16 bits.
type minifloat struct {
	fraction  int    // bits after the binary point
	bias      int    // of the exponent
	sign      uint64 // the sign bit
	maxFinite uint64
	infinity  uint64 // 0 where the format has none
	overflow  uint64 // what a magnitude above maxFinite rounds to
	nan       uint64 // the NaN that arithmetic produces
}

var (
	f16      = minifloat{fraction: 10, bias: 15, sign: 0x8000, maxFinite: 0x7BFF, infinity: 0x7C00, overflow: 0x7C00, nan: 0x7FFF}
	bf16     = minifloat{fraction: 7, bias: 127, sign: 0x8000, maxFinite: 0x7F7F, infinity: 0x7F80, overflow: 0x7F80, nan: 0x7FFF}
	e4m3     = minifloat{fraction: 3, bias: 7, sign: 0x80, maxFinite: 0x7E, overflow: 0x7E, nan: 0x7F}
	e5m2     = minifloat{fraction: 2, bias: 15, sign: 0x80, maxFinite: 0x7B, infinity: 0x7C, overflow: 0x7B, nan: 0x7F}
	e4m3fnuz = minifloat{fraction: 3, bias: 8, sign: 0x80, maxFinite: 0x7F, overflow: 0x7F, nan: 0x80}
	e5m2fnuz = minifloat{fraction: 2, bias: 16, sign: 0x80, maxFinite: 0x7F, overflow: 0x7F, nan: 0x80}
)

const (
	float64Fraction = 52
	float64Bias     = 1023
)

// unsignedZero reports whether the code of -0 is the format's only NaN.
func (f *minifloat) unsignedZero() bool { return f.nan == f.sign }

func (f *minifloat) decode(bits uint64) float64 {
	magnitude, negative := bits&(f.sign-1), bits&f.sign != 0
	var v float64
	switch {
	case magnitude > f.maxFinite && magnitude == f.infinity:
		v = math.Inf(1)
	case magnitude > f.maxFinite, magnitude == 0 && negative && f.unsignedZero():
		return math.NaN()
	default:
		exponent := max(int(magnitude>>f.fraction), 1)
		significand := magnitude - uint64(exponent-1)<<f.fraction
		unit := math.Float64frombits(uint64(exponent-f.bias-f.fraction+float64Bias) << float64Fraction)
		v = float64(significand) * unit
	}
	if negative {
		return -v
	}
	return v
}

// encode rounds v once, to nearest even.
func (f *minifloat) encode(v float64) uint64 {
	if math.IsNaN(v) || f.unsignedZero() && math.IsInf(v, 0) {
		return f.nan
	}
	bits := math.Float64bits(v)
	significand := bits&(1<<float64Fraction-1) | 1<<float64Fraction
	aboveSubnormal := int(bits>>float64Fraction&0x7FF) - float64Bias + f.bias - 1
	dropped := min(float64Fraction-f.fraction+max(-aboveSubnormal, 0), 63)
	rounded := (significand + 1<<(dropped-1) - 1 + significand>>dropped&1) >> dropped

	// The leading 1 of rounded, and any carry out of it, add to the exponent field.
	code := uint64(max(aboveSubnormal, 0))<<f.fraction + rounded
	if code > f.maxFinite {
		code = f.overflow
	}
	if math.Signbit(v) && (code != 0 || !f.unsignedZero()) {
		code |= f.sign
	}
	return code
}
