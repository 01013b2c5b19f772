package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
	"github.com/mmcloughlin/avo/reg"
)

// The layout of kernel.Input. Package kernel asserts it.
const (
	inputSize    = 32
	scalarOffset = 24
)

// prefetchDistance is how far ahead of the main loop each operand is requested.
const prefetchDistance = 512

// foldSignature is shared by foldVector and every kernel that it jumps to.
const foldSignature = "func(kernel int, dst, first *byte, size int, factor *uint64, rest *byte, count int)"

// A codec moves elements between memory and the form in which they are accumulated.
type codec struct {
	lanes  lanes
	width  int                // bytes of elements in one vector: 16 or 32
	unroll int                // vectors in one turn of the main loop
	setup  func()             // optional: loads constants that stay in registers
	widen  func(raw Op) []vec // may overwrite raw
	narrow func(acc []vec) vec
	factor func(scalar Mem) vec // broadcasts an input's scalar
}

// A hop takes x, scaled by factor in the forms that have one, into acc. It may overwrite x.
type hop func(acc, x, factor vec)

// arithmetic describes one kernel.
type arithmetic struct {
	codec
	form  string // a constant of package kernel
	hop   hop
	scale func(x, factor vec) // set in the forms that scale their inputs

	// If set, a cheaper hop for scalars that have none of the fraction bits.
	powerOfTwo hop
	fraction   uint64
}

// fold is the state of one kernel while it is emitted.
type fold struct {
	arithmetic
	dst, first, size, firstFactor, rest, restEnd, offset reg.Register
	labels                                               int
}

// A span says which bytes of each operand one pass takes, from the offset on.
type span int

// short is what is left after the last whole vector. Any other span counts vectors.
const short span = 0

func emitFold(name string, a arithmetic) {
	TEXT(name, NOSPLIT, foldSignature)
	Pragma("noescape")
	param := func(name string) reg.Register { return Load(Param(name), GP64()) }
	f := &fold{
		arithmetic: a, dst: param("dst"), first: param("first"), size: param("size"),
		rest: param("rest"), restEnd: param("count"), offset: GP64(),
	}
	if f.scale != nil {
		f.firstFactor = param("factor")
	}
	IMUL3Q(U8(inputSize), f.restEnd, f.restEnd)
	ADDQ(f.rest, f.restEnd)
	XORQ(f.offset, f.offset)
	if f.setup != nil {
		f.setup()
	}

	f.loop(span(f.unroll))
	f.loop(1)
	TESTQ(f.size, f.size)
	JZ(LabelRef("done"))
	f.pass(short)
	Label("done")
	VZEROUPPER()
	RET()
}

func (f *fold) label(purpose string) LabelRef {
	f.labels++
	return LabelRef(fmt.Sprintf("%s%d", purpose, f.labels))
}

// loop emits passes for as long as a whole span is left. f.size counts the bytes left.
func (f *fold) loop(s span) {
	again, after := f.label("block"), f.label("after")
	step := U32(int(s) * f.width)
	CMPQ(f.size, step)
	JB(after)
	Label(string(again))
	f.pass(s)
	ADDQ(step, f.offset)
	SUBQ(step, f.size)
	CMPQ(f.size, step)
	JAE(again)
	Label(string(after))
}

// pass reads a span of every operand before it writes any, so dst may be one of them.
func (f *fold) pass(s span) {
	var acc [][]vec
	f.read(s, f.first, func(_ int, x []vec) { acc = append(acc, x) })
	if f.scale != nil {
		unscaled := f.label("unscaled")
		TESTQ(f.firstFactor, f.firstFactor)
		JZ(unscaled)
		factor := f.factor(Mem{Base: f.firstFactor})
		for _, vector := range acc {
			for _, part := range vector {
				f.scale(part, factor)
			}
		}
		Label(string(unscaled))
	}

	next, store := f.label("input"), f.label("store")
	input := GP64()
	MOVQ(f.rest, input)
	CMPQ(input, f.restEnd)
	JE(store)
	Label(string(next))
	f.takeInput(s, input, acc)
	ADDQ(U8(inputSize), input)
	CMPQ(input, f.restEnd)
	JNE(next)

	Label(string(store))
	for i, vector := range acc {
		if result := f.narrow(vector); s == short {
			f.storeShort(result)
		} else {
			VMOVDQU(result, f.at(f.dst, i*f.width))
		}
	}
}

func (f *fold) takeInput(s span, input reg.Register, acc [][]vec) {
	data, scalar := GP64(), Mem{Base: input, Disp: scalarOffset}
	MOVQ(Mem{Base: input}, data)
	var factor vec
	if f.scale != nil {
		factor = f.factor(scalar)
	}
	take := func(hop hop) {
		f.read(s, data, func(i int, x []vec) {
			for part := range x {
				hop(acc[i][part], x[part], factor)
			}
		})
	}
	if f.powerOfTwo == nil {
		take(f.hop)
		return
	}
	cheap, taken := f.label("powerOfTwo"), f.label("taken")
	TESTL(U32(f.fraction), scalar)
	JZ(cheap)
	take(f.hop)
	JMP(taken)
	Label(string(cheap))
	take(f.powerOfTwo)
	Label(string(taken))
}

func (f *fold) at(base reg.Register, disp int) Mem {
	return Mem{Base: base, Index: f.offset, Scale: 1, Disp: disp}
}

// read widens each vector of an operand's span and hands it to use.
func (f *fold) read(s span, operand reg.Register, use func(i int, x []vec)) {
	if s == short {
		use(0, f.widen(f.loadShort(operand)))
	}
	for i := range int(s) {
		if s > 1 && i*f.width%64 == 0 {
			PREFETCHT0(f.at(operand, i*f.width+prefetchDistance))
		}
		use(i, f.widen(f.at(operand, i*f.width)))
	}
}

// pieces covers a short span with its first and its last n bytes, where n is the
// largest power of two that fits. They may overlap, and never leave the span.
func (f *fold) pieces(operand reg.Register, move func(n int, head, tail Mem)) {
	start, moved := GP64(), f.label("moved")
	LEAQ(f.at(operand, 0), start)
	for n := f.width / 2; ; n /= 2 {
		head, tail := Mem{Base: start}, Mem{Base: start, Index: f.size, Scale: 1, Disp: -n}
		if n == f.lanes.size {
			move(n, head, tail)
			break
		}
		smaller := f.label("smaller")
		CMPQ(f.size, U8(n))
		JB(smaller)
		move(n, head, tail)
		JMP(moved)
		Label(string(smaller))
	}
	Label(string(moved))
}

var (
	insert  = map[int]instruction{1: VPINSRB, 2: VPINSRW, 4: VPINSRD, 8: VPINSRQ, 16: VINSERTI128}
	extract = map[int]instruction{1: VPEXTRB, 2: VPEXTRW, 4: VPEXTRD, 8: VPEXTRQ, 16: VEXTRACTI128}
	repeat  = map[int]instruction{1: VPBROADCASTB, 2: VPBROADCASTW, 4: VPBROADCASTD, 8: VPBROADCASTQ, 16: VBROADCASTI128}
)

// holding returns the part of v that holds two pieces of n bytes.
func holding(v vec, n int) Op {
	if n == 16 {
		return v
	}
	return v.AsX()
}

func (f *fold) loadShort(operand reg.Register) vec {
	v := XMM()
	if f.width == 32 {
		v = YMM()
	}
	f.pieces(operand, func(n int, head, tail Mem) {
		set(v, repeat[n], head)
		set(holding(v, n), insert[n], holding(v, n), tail, U8(1))
	})
	return v
}

func (f *fold) storeShort(v vec) {
	f.pieces(f.dst, func(n int, head, tail Mem) {
		set(head, extract[n], holding(v, n), U8(0))
		set(tail, extract[n], holding(v, n), U8(1))
	})
}
