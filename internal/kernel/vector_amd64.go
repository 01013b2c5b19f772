//go:build !purego && !race

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// f16cBit is in featureBits. Package cpu has no flag for it.
const f16cBit = 1 << 29

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasFMA && featureBits()&f16cBit != 0

// These compile only if Input has the layout that the assembly reads.
var (
	_ [0]byte  = [unsafe.Offsetof(Input{}.Data)]byte{}
	_ [24]byte = [unsafe.Offsetof(Input{}.Scalar)]byte{}
	_ [32]byte = [unsafe.Sizeof(Input{})]byte{}
)

// foldAssembly needs size bytes in every operand: nothing below it checks.
func (r *Reducer) foldAssembly(dst, first []byte, size int, factor *uint64, rest []Input) {
	foldVector(int(r.vector), unsafe.SliceData(dst), unsafe.SliceData(first), size, factor, (*byte)(unsafe.Pointer(unsafe.SliceData(rest))), len(rest))
}

const (
	cacheLine = 64
	// Below this many bytes, the fence costs more than the lines that it spares.
	minUncached = 4 * cacheLine
)

func copyUncached(dst, src []byte) {
	size := min(len(dst), len(src))
	if !hasVectors || size < minUncached {
		copy(dst, src)
		return
	}
	head := int(-uintptr(unsafe.Pointer(&dst[0])) % cacheLine)
	lines := (size - head) / cacheLine
	tail := head + lines*cacheLine
	copy(dst[:head], src)
	streamLines(&dst[head], &src[head], lines)
	copy(dst[tail:], src[tail:])
}
