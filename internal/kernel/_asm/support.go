package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive // avo is written this way
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
	"github.com/mmcloughlin/avo/reg"

	"github.com/goccl/goccl/internal/kernel/_asm/layout"
)

// address is the address of a function, as a constant for DATA.
type address struct {
	U64
	function string
}

func (a address) Asm() string { return "$·" + a.function + "(SB)" }

// emitDispatch emits foldVector. A jump through a table costs less than a call
// through a func value, and lets the arguments stay on the caller's stack.
func emitDispatch(kernels []layout.Kernel) {
	table := GLOBL("kernels", RODATA|NOPTR)
	for i, k := range kernels {
		DATA(8*i, address{function: k.Name})
	}
	TEXT("foldVector", NOSPLIT, foldSignature)
	Doc("foldVector runs a kernel, numbered from 1, over size bytes from an offset on. It starts from",
		"first, scaled unless factor is nil, takes in the count Inputs at rest, and stores to one",
		"or more outputs. If uncached, each of those must have a cache line start at the offset.")
	Pragma("noescape")
	kernel, target := Load(Param("kernel"), GP64()), GP64()
	LEAQ(table, target)
	MOVQ(Mem{Base: target, Index: kernel, Scale: 8, Disp: -8}, target)
	// avo's own JMP takes only labels.
	Instruction(&ir.Instruction{Opcode: "JMP", Operands: []Op{target}, Inputs: []Op{target}, IsTerminal: true})
}

func emitStream() {
	TEXT("streamLines", NOSPLIT, "func(dst, src *byte, lines int)")
	Doc("streamLines copies one or more 64-byte lines to an aligned dst, past the caches.")
	Pragma("noescape")
	dst, src := Mem{Base: Load(Param("dst"), GP64())}, Mem{Base: Load(Param("src"), GP64())}
	lines := Load(Param("lines"), GP64())
	Label("line")
	low, high := val(VMOVDQU, src), val(VMOVDQU, src.Offset(32))
	VMOVNTDQ(low, dst)
	VMOVNTDQ(high, dst.Offset(32))
	ADDQ(U8(64), src.Base)
	ADDQ(U8(64), dst.Base)
	DECQ(lines)
	JNZ(LabelRef("line"))
	VZEROUPPER()
	RET()

	TEXT("storeFence", NOSPLIT, "func()")
	SFENCE()
	RET()
}

func emitCPUID() {
	TEXT("featureBits", NOSPLIT, "func() uint32")
	Doc("featureBits returns ECX of CPUID leaf 1.")
	MOVL(U32(1), reg.EAX)
	XORL(reg.ECX, reg.ECX)
	CPUID()
	Store(reg.ECX, ReturnIndex(0))
	RET()
}
