//go:build !amd64 || purego || race

package kernel

const hasVectors = false

var vectorKernels [typeCount][formCount]uint8

func (*Reducer) foldAssembly(_, _ []byte, _ int, _ *uint64, _ []Input) {
	panic("kernel: this build has no assembly")
}

func copyUncached(dst, src []byte) { copy(dst, src) }
