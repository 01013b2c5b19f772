package main

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // avo is written this way
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // avo is written this way
	"github.com/mmcloughlin/avo/reg"
)

type vec = reg.VecVirtual

// An instruction is one of avo's functions, such as VPADDD.
type instruction any

// set emits an instruction with its sources in Intel's order, so that
// set(d, VSUBPS, a, b) reads as d = a - b. Only the last vector may be in memory.
func set(dst Op, ins instruction, sources ...Op) {
	args := []reflect.Value{reflect.ValueOf(dst)}
	for _, source := range sources {
		args = append(args, reflect.ValueOf(source))
	}
	slices.Reverse(args)
	reflect.ValueOf(ins).Call(args)
}

// val is set into a new 32-byte register.
func val(ins instruction, sources ...Op) vec {
	v := YMM()
	set(v, ins, sources...)
	return v
}

// val128 is set into a new 16-byte register.
func val128(ins instruction, sources ...Op) vec {
	v := XMM()
	set(v, ins, sources...)
	return v
}

// inRegister returns source, loading it into a new register if it is in memory.
func inRegister(source Op, newRegister func() vec) vec {
	if v, ok := source.(vec); ok {
		return v
	}
	v := newRegister()
	VMOVDQU(source, v)
	return v
}

// Predicates of VCMPPS and VCMPPD, and the rounding mode of VCVTPS2PH.
const (
	unordered       = U8(0x03)
	orderedNotEqual = U8(0x0C)
	nearestEven     = U8(0)
)

// lanes holds the integer instructions for one element size.
type lanes struct {
	size                                int
	add, sub, equal, greater, broadcast instruction
	max, min, maxUnsigned, minUnsigned  instruction // nil where AVX2 has none
}

var (
	lanes8  = lanes{1, VPADDB, VPSUBB, VPCMPEQB, VPCMPGTB, VPBROADCASTB, VPMAXSB, VPMINSB, VPMAXUB, VPMINUB}
	lanes16 = lanes{2, VPADDW, VPSUBW, VPCMPEQW, VPCMPGTW, VPBROADCASTW, VPMAXSW, VPMINSW, VPMAXUW, VPMINUW}
	lanes32 = lanes{4, VPADDD, VPSUBD, VPCMPEQD, VPCMPGTD, VPBROADCASTD, VPMAXSD, VPMINSD, VPMAXUD, VPMINUD}
	lanes64 = lanes{8, VPADDQ, VPSUBQ, VPCMPEQQ, VPCMPGTQ, VPBROADCASTQ, nil, nil, nil, nil}
)

func (l lanes) signBit() uint64 { return 1 << (8*l.size - 1) }

var constants = map[uint64]Mem{}

// splat returns 32 bytes of read-only memory with the low bits of value in every lane.
func (l lanes) splat(value uint64) Mem {
	pattern := value & (l.signBit()<<1 - 1)
	for bits := 8 * l.size; bits < 64; bits *= 2 {
		pattern |= pattern << bits
	}
	if _, ok := constants[pattern]; !ok {
		constants[pattern] = GLOBL(fmt.Sprintf("x%016x", pattern), RODATA|NOPTR)
		for offset := 0; offset < 32; offset += 8 {
			DATA(offset, U64(pattern))
		}
	}
	return constants[pattern]
}

func splatFloat(value float64) Mem { return lanes32.splat(uint64(math.Float32bits(float32(value)))) }
