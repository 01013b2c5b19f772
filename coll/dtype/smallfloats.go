package dtype

// The small floats are structs, so that BF16{1} and a+b do not compile.

// BF16 is a bfloat16: float32's range with 8 significant bits.
type BF16 struct{ bits uint16 }

// ToBF16 rounds v to nearest even. Overflow gives an infinity.
func ToBF16(v float32) BF16 { return BF16{uint16(bf16.encode(float64(v)))} }

// BF16FromBits returns the value with the given bit pattern.
func BF16FromBits(bits uint16) BF16 { return BF16{bits} }

// Bits returns the bit pattern of x.
func (x BF16) Bits() uint16 { return x.bits }

// Float32 returns x exactly.
func (x BF16) Float32() float32 { return float32(bf16.decode(uint64(x.bits))) }

// String returns x in decimal.
func (x BF16) String() string { return BFloat16.Format(uint64(x.bits)) }

// E4M3 is an OCP 8-bit float with 4 exponent bits and no infinity.
type E4M3 struct{ bits uint8 }

// ToE4M3 rounds v to nearest even. Larger magnitudes, infinities included, give ±448.
func ToE4M3(v float32) E4M3 { return E4M3{uint8(e4m3.encode(float64(v)))} }

// E4M3FromBits returns the value with the given bit pattern.
func E4M3FromBits(bits uint8) E4M3 { return E4M3{bits} }

// Bits returns the bit pattern of x.
func (x E4M3) Bits() uint8 { return x.bits }

// Float32 returns x exactly.
func (x E4M3) Float32() float32 { return float32(e4m3.decode(uint64(x.bits))) }

// String returns x in decimal.
func (x E4M3) String() string { return Float8E4M3.Format(uint64(x.bits)) }

// E5M2 is an OCP 8-bit float with 5 exponent bits.
type E5M2 struct{ bits uint8 }

// ToE5M2 rounds v to nearest even. Larger magnitudes, infinities included, give ±57344.
func ToE5M2(v float32) E5M2 { return E5M2{uint8(e5m2.encode(float64(v)))} }

// E5M2FromBits returns the value with the given bit pattern.
func E5M2FromBits(bits uint8) E5M2 { return E5M2{bits} }

// Bits returns the bit pattern of x.
func (x E5M2) Bits() uint8 { return x.bits }

// Float32 returns x exactly.
func (x E5M2) Float32() float32 { return float32(e5m2.decode(uint64(x.bits))) }

// String returns x in decimal.
func (x E5M2) String() string { return Float8E5M2.Format(uint64(x.bits)) }

// E4M3FNUZ is AMD gfx942's 8-bit float with 4 exponent bits.
type E4M3FNUZ struct{ bits uint8 }

// ToE4M3FNUZ rounds v to nearest even. Finite overflow gives ±240, and an infinity NaN.
func ToE4M3FNUZ(v float32) E4M3FNUZ { return E4M3FNUZ{uint8(e4m3fnuz.encode(float64(v)))} }

// E4M3FNUZFromBits returns the value with the given bit pattern.
func E4M3FNUZFromBits(bits uint8) E4M3FNUZ { return E4M3FNUZ{bits} }

// Bits returns the bit pattern of x.
func (x E4M3FNUZ) Bits() uint8 { return x.bits }

// Float32 returns x exactly.
func (x E4M3FNUZ) Float32() float32 { return float32(e4m3fnuz.decode(uint64(x.bits))) }

// String returns x in decimal.
func (x E4M3FNUZ) String() string { return Float8E4M3FNUZ.Format(uint64(x.bits)) }

// E5M2FNUZ is AMD gfx942's 8-bit float with 5 exponent bits.
type E5M2FNUZ struct{ bits uint8 }

// ToE5M2FNUZ rounds v to nearest even. Finite overflow gives ±57344, and an infinity NaN.
func ToE5M2FNUZ(v float32) E5M2FNUZ { return E5M2FNUZ{uint8(e5m2fnuz.encode(float64(v)))} }

// E5M2FNUZFromBits returns the value with the given bit pattern.
func E5M2FNUZFromBits(bits uint8) E5M2FNUZ { return E5M2FNUZ{bits} }

// Bits returns the bit pattern of x.
func (x E5M2FNUZ) Bits() uint8 { return x.bits }

// Float32 returns x exactly.
func (x E5M2FNUZ) Float32() float32 { return float32(e5m2fnuz.decode(uint64(x.bits))) }

// String returns x in decimal.
func (x E5M2FNUZ) String() string { return Float8E5M2FNUZ.Format(uint64(x.bits)) }
