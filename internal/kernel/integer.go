package kernel

type integer interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64
}

//go:norace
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

//go:norace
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

//go:norace
func scaleInteger[T integer](outBytes, xBytes []byte, scalar T) {
	out := view[T](outBytes)
	for i, x := range view[T](xBytes)[:len(out)] {
		out[i] = scalar * x
	}
}
