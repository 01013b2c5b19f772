//go:build (amd64 || arm64) && !purego

package kernel

import "unsafe"

// These compile only if the types have the layouts that the assembly reads.
var (
	_ [0]byte  = [unsafe.Offsetof(Input{}.Data)]byte{}
	_ [24]byte = [unsafe.Offsetof(Input{}.Scalar)]byte{}
	_ [32]byte = [unsafe.Sizeof(Input{})]byte{}
	_ [24]byte = [unsafe.Sizeof([]byte{})]byte{}
	_ [8]byte  = [unsafe.Offsetof(divisor{}.shift) - unsafe.Offsetof(divisor{}.multiplier)]byte{}
)

// runVector needs offset+size bytes in every operand: nothing below it checks.
func runVector(kernel uint8, outs [][]byte, first []byte, factor *uint64, rest []Input, offset, size int, uncached bool) {
	foldVector(int(kernel), unsafe.SliceData(outs), len(outs), unsafe.SliceData(first), factor,
		(*byte)(unsafe.Pointer(unsafe.SliceData(rest))), len(rest), offset, size, uncached)
}
