package neon

import (
	"fmt"

	"github.com/goccl/goccl/internal/kernel/_asm/layout"
)

// The general registers. None is one that Go, macOS or Windows reserves (R16 and above).
const (
	number      = "R0"
	outs        = "R1"
	outsEnd     = "R2"
	first       = "R3"
	firstFactor = "R4"
	rest        = "R5"
	restEnd     = "R6"
	offset      = "R7"
	size        = "R8" // the bytes left
	cursor      = "R9" // in rest, or in outs
	address     = "R10"
)

const vectorSize = 16

// fold is the state of one kernel while it is emitted.
type fold struct {
	assembler
	arithmetic
}

// emit goes through the operands in ever shorter spans, so that it never leaves them.
func (f *fold) emit() {
	for _, span := range []int{int(firstInput-firstAcc) / f.parts * vectorSize, 2 * vectorSize, vectorSize, 8, 4, 2} {
		if span < f.lanes.size {
			break
		}
		again, after := fmt.Sprint("span", span), fmt.Sprint("after", span)
		f.label(again)
		f.line("CMP $%d, %s", span, size)
		f.line("BLO %s", after)
		f.pass(span)
		f.line("ADD $%d, %s", span, offset)
		f.line("SUBS $%d, %s", span, size)
		f.line("BNE %s", again)
		f.line("RET")
		f.label(after)
	}
	f.line("RET")
}

// pass reads a span of every operand before it writes any, so an output may be one of them.
func (f *fold) pass(span int) {
	name := func(purpose string) string { return fmt.Sprint(purpose, span) }
	vectors := max(span/vectorSize, 1)
	parts := vec(vectors * f.parts)

	f.line("ADD %s, %s, %s", offset, first, address)
	f.read(span, firstAcc)
	if f.scale != nil {
		f.line("CBZ %s, %s", firstFactor, name("unscaled"))
		f.loadFactor(firstFactor, 0)
		for i := range parts {
			f.scale(&f.assembler, firstAcc+i, factor)
		}
		f.label(name("unscaled"))
	}

	f.each(name("input"), rest, restEnd, layout.InputSize, func() {
		f.read(span, firstInput)
		if f.scale != nil {
			f.loadFactor(cursor, layout.ScalarOffset)
		}
		for i := range parts {
			f.hop(&f.assembler, firstAcc+i, firstInput+i)
		}
	})

	for i := range vectors {
		f.narrow(&f.assembler, firstAcc+vec(i*f.parts))
	}
	f.each(name("output"), outs, outsEnd, layout.SliceSize, func() { f.move(span, firstAcc, false) })
}

// each emits a loop over records that start with a pointer. The body finds its span at address.
func (f *fold) each(label, from, to string, stride int, body func()) {
	f.line("MOVD %s, %s", from, cursor)
	f.line("CMP %s, %s", to, cursor)
	f.line("BEQ %sDone", label)
	f.label(label)
	f.line("MOVD (%s), %s", cursor, address)
	f.line("ADD %s, %s", offset, address)
	body()
	f.line("ADD $%d, %s", stride, cursor)
	f.line("CMP %s, %s", to, cursor)
	f.line("BNE %s", label)
	f.label(label + "Done")
}

func (f *fold) read(span int, to vec) {
	f.move(span, to, true)
	for i := range max(span/vectorSize, 1) {
		f.widen(&f.assembler, to+vec(i*f.parts))
	}
}

// move loads or stores the span at address, in the first part of each vector from v on.
func (f *fold) move(span int, v vec, load bool) {
	one := func(op, memory, register string) {
		if load {
			f.line("%s %s, %s", op, memory, register)
		} else {
			f.line("%s %s, %s", op, register, memory)
		}
	}
	at := "(" + address + ")"
	switch span {
	case 2:
		one(map[bool]string{true: "VLD1", false: "VST1"}[load], at, fmt.Sprintf("V%d.H[0]", v))
	case 4, 8:
		one(map[int]string{4: "FMOVS", 8: "FMOVD"}[span], at, fmt.Sprint("F", v))
	case vectorSize:
		one("FMOVQ", at, fmt.Sprint("F", v))
	default:
		for i := 0; i < span/vectorSize; i += 2 {
			low := v + vec(i*f.parts)
			one(map[bool]string{true: "FLDPQ", false: "FSTPQ"}[load], fmt.Sprint(i*vectorSize, at), fmt.Sprintf("(F%d, F%d)", low, low+vec(f.parts)))
		}
	}
}

// loadFactor overwrites address.
func (f *fold) loadFactor(base string, disp int) {
	f.line("MOVD %d(%s), %s", disp, base, address)
	f.line("VDUP %s, V%d.%s", address, t0, f.lanes.shape)
	f.widen(&f.assembler, t0)
	f.set(factor, orr, t0, t0)
}
