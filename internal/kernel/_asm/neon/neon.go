// Package neon generates package kernel's arm64 assembly. It uses only what
// ARMv8.0 requires of every CPU, so nothing has to be detected.
package neon

import (
	"bytes"
	"fmt"

	"github.com/goccl/goccl/internal/kernel/_asm/layout"
)

var table = []struct {
	typ     string // a constant of package dtype
	kernels func() []arithmetic
}{
	{"Float32", float32Kernels},
	{"Float16", float16Kernels},
	{"BFloat16", bfloat16Kernels},
}

// Generate returns the assembly, and its kernels in the order of their numbers.
func Generate() (assembly []byte, kernels []layout.Kernel) {
	var bodies bytes.Buffer
	for _, row := range table {
		for _, a := range row.kernels() {
			k := layout.Kernel{Name: a.form + row.typ, Form: a.form, Types: row.typ}
			f := fold{assembler{constants: map[uint32]vec{}}, a}
			f.emit()
			fmt.Fprintf(&bodies, "\nTEXT %s<>(SB), NOSPLIT|NOFRAME, $0\n%s%s", k.Name, &f.setup, &f.body)
			kernels = append(kernels, k)
		}
	}
	return fmt.Appendf(nil, "%s\n#include \"textflag.h\"\n\n%s%s", layout.Header("arm64"), dispatch(kernels), &bodies), kernels
}

// dispatch returns foldVector, which loads the registers and finds the kernel by bisection.
func dispatch(kernels []layout.Kernel) string {
	var a assembler
	arguments := [][2]string{
		{"kernel", number}, {"outs", outs}, {"outCount", outsEnd}, {"first", first}, {"factor", firstFactor},
		{"rest", rest}, {"count", restEnd}, {"offset", offset}, {"size", size},
	}
	for i, argument := range arguments {
		a.line("MOVD %s+%d(FP), %s", argument[0], 8*i, argument[1])
	}
	end := func(start, count string, stride int) {
		a.line("MOVD $%d, %s", stride, address)
		a.line("MUL %s, %s", address, count)
		a.line("ADD %s, %s", start, count)
	}
	end(outs, outsEnd, layout.SliceSize)
	end(rest, restEnd, layout.InputSize)

	var choose func(from, to int)
	choose = func(from, to int) {
		if to-from == 1 {
			a.line("JMP %s<>(SB)", kernels[from].Name)
			return
		}
		middle := (from + to) / 2
		a.line("CMP $%d, %s", middle, number)
		a.line("BHI above%d", middle)
		choose(from, middle)
		a.label(fmt.Sprint("above", middle))
		choose(middle, to)
	}
	choose(0, len(kernels))
	return fmt.Sprintf("TEXT ·foldVector(SB), NOSPLIT|NOFRAME, $0-%d\n%s", 8*len(arguments)+1, &a.body)
}
