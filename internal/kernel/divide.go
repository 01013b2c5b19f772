package kernel

import (
	"math/bits"
	"unsafe"

	"github.com/goccl/goccl/coll/dtype"
)

// A divisor divides magnitudes of one size by multiplying. For bytes, the quotient of x
// is x*multiplier >> 16. For the others it is (h + (x-h)/2) >> shift, where h is the high
// half of x*multiplier (Granlund and Montgomery, "Division by Invariant Integers", 1994).
type divisor struct{ multiplier, shift uint64 }

// newDivisor needs 2 <= by < 2^63.
func newDivisor(by uint64, size int) divisor {
	log := uint64(bits.Len64(by - 1))
	switch {
	case size < 8 && by>>(8*size) != 0:
		return divisor{shift: 63} // every quotient is zero
	case size == 1:
		return divisor{multiplier: 1<<16/by + 1}
	}
	fraction, _ := bits.Div64(1<<log-by, 0, by)
	return divisor{fraction>>(64-8*size) + 1, log - 1}
}

func (d divisor) divide(t dtype.Type, sums []byte) {
	if isAligned(sums, t.Size()) {
		d.divideAligned(t, sums)
		return
	}
	var spare block
	for from := 0; from < len(sums); from += blockSize {
		part := sums[from:min(from+blockSize, len(sums))]
		moved := aligned(part, t.Size(), &spare)
		d.divideAligned(t, moved)
		copy(part, moved)
	}
}

func (d divisor) divideAligned(t dtype.Type, sums []byte) {
	switch t {
	case dtype.Int8:
		divideAll(view[int8](sums), d)
	case dtype.Uint8:
		divideAll(view[uint8](sums), d)
	case dtype.Int32:
		divideAll(view[int32](sums), d)
	case dtype.Uint32:
		divideAll(view[uint32](sums), d)
	case dtype.Int64:
		divideAll(view[int64](sums), d)
	case dtype.Uint64:
		divideAll(view[uint64](sums), d)
	default:
		panic("kernel: Divide is for integers")
	}
}

//go:norace
func divideAll[T integer](sums []T, d divisor) {
	for i, sum := range sums {
		var sign uint64
		if ^T(0) < 0 {
			sign = uint64(int64(sum) >> 63)
		}
		x := uint64(sum) ^ sign - sign
		switch unsafe.Sizeof(sum) {
		case 1:
			x = x * d.multiplier >> 16
		case 4:
			x = (x*d.multiplier>>32 + x) >> 1 >> (d.shift & 63)
		default:
			high, _ := bits.Mul64(x, d.multiplier)
			x = (high + (x-high)>>1) >> (d.shift & 63)
		}
		sums[i] = T(x ^ sign - sign)
	}
}
