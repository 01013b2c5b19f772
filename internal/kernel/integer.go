package kernel

import (
	"math"
	"math/bits"

	"github.com/goccl/goccl/coll/dtype"
)

type integer interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64
}

func hopInteger[T integer](f form, outBytes, aBytes, bBytes []byte) {
	out := view[T](outBytes)
	a, b := view[T](aBytes)[:len(out)], view[T](bBytes)[:len(out)]
	if f == sum {
		for i := range out {
			out[i] = a[i] + b[i]
		}
		return
	}
	for i := range out {
		out[i] = a[i] * b[i]
	}
}

func extremeInteger[T integer](f form, outBytes, aBytes, bBytes []byte) {
	out := view[T](outBytes)
	a, b := view[T](aBytes)[:len(out)], view[T](bBytes)[:len(out)]
	if f == greatest {
		for i := range out {
			out[i] = greater(a[i], b[i])
		}
		return
	}
	for i := range out {
		out[i] = a[i] ^ b[i] ^ greater(a[i], b[i])
	}
}

// greater is max without a branch: amd64 has no conditional move for bytes.
func greater[T integer](a, b T) T {
	result, other := uint64(a), uint64(b)
	if b > a {
		result = other
	}
	return T(result)
}

func scaleInteger[T integer](outBytes, xBytes []byte, scalar T) {
	out := view[T](outBytes)
	for i, x := range view[T](xBytes)[:len(out)] {
		out[i] = scalar * x
	}
}

// divide needs at least two ranks.
func divide(t dtype.Type, sums []byte, ranks int) {
	if isAligned(sums, t.Size()) {
		divideAligned(t, sums, ranks)
		return
	}
	var spare block
	for from := 0; from < len(sums); from += blockSize {
		part := sums[from:min(from+blockSize, len(sums))]
		moved := aligned(part, t.Size(), &spare)
		divideAligned(t, moved, ranks)
		copy(part, moved)
	}
}

func divideAligned(t dtype.Type, sums []byte, ranks int) {
	switch t {
	case dtype.Int8:
		divideNarrow(view[int8](sums), ranks)
	case dtype.Uint8:
		divideNarrow(view[uint8](sums), ranks)
	case dtype.Int32:
		divideNarrow(view[int32](sums), ranks)
	case dtype.Uint32:
		divideNarrow(view[uint32](sums), ranks)
	case dtype.Int64:
		divideWide(view[int64](sums), ranks)
	case dtype.Uint64:
		divideWide(view[uint64](sums), ranks)
	default:
		panic("kernel: Divide is for integers")
	}
}

// divideNarrow multiplies by a 64-bit reciprocal, which is exact for magnitudes below 2^32.
func divideNarrow[T int8 | uint8 | int32 | uint32](sums []T, ranks int) {
	reciprocal := math.MaxUint64/uint64(ranks) + 1
	for i, sum := range sums {
		sign := int64(sum) >> 63
		quotient, _ := bits.Mul64(uint64(int64(sum)^sign-sign), reciprocal)
		sums[i] = T(int64(quotient) ^ sign - sign)
	}
}

func divideWide[T int64 | uint64](sums []T, ranks int) {
	for i := range sums {
		sums[i] /= T(ranks)
	}
}
