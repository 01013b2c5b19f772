package kernel

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/dtype"
)

func TestFoldToFillsEveryOutput(t *testing.T) {
	impls := implementations()
	for _, r := range reductions() {
		random, sizes := newSource(r.typ), append(sweep(r.typ), minBulkCopy, minBulkCopy+r.typ.Size())
		operands := random.inputs(3, slices.Max(sizes)/r.typ.Size())
		for _, inputs := range [][]Input{operands[:1], operands} {
			want := r.define(nil, inputs)
			for _, impl := range impls {
				for _, size := range sizes {
					checkOutputs(t, r.on(impl), want[:size], inputs, random)
				}
			}
		}
	}
}

// checkOutputs draws the number of outputs, whether their cache lines are in step,
// whether they are cached, and which of them is also the last input.
func checkOutputs(t *testing.T, r *Reducer, want []byte, inputs []Input, random source) {
	t.Helper()
	outs := make([][]byte, 1+random.IntN(MaxOutputs))
	intact := make([]func() bool, len(outs))
	offset, skew, uncached := random.IntN(cacheLine)&^(random.IntN(2)*7), random.IntN(4)/3*8, random.IntN(4) > 0
	for i := range outs {
		outs[i], intact[i] = guarded(make([]byte, len(want)), offset+i*skew)
	}
	inputs = slices.Clone(inputs)
	shared, last := random.IntN(2*len(outs)), &inputs[len(inputs)-1]
	if shared < len(outs) {
		copy(outs[shared], last.Data)
		last.Data = outs[shared]
	}
	r.FoldTo(outs, nil, inputs, uncached)
	Fence()
	for i, out := range outs {
		if !bytes.Equal(out, want) || !intact[i]() {
			t.Fatalf("%v form %d kernel %d: output %d of %d is wrong: %d bytes, offset %d, skew %d, uncached %t, in place on %d",
				r.typ, r.form, r.vector, i, len(outs), len(want), offset, skew, uncached, shared)
		}
	}
}

func TestCopyUncached(t *testing.T) {
	data := elements(dtype.Uint8, 5000, newSource(dtype.Uint8).element)
	for _, size := range []int{0, 1, 63, 64, 255, 256, 257, 319, 320, 321, 4096, 4999} {
		for offset := range 65 {
			dst, intact := guarded(make([]byte, size), offset)
			src := data[offset%2:]
			CopyUncached(dst, src)
			require.True(t, bytes.Equal(src[:size], dst) && intact(), "%d bytes at offset %d", size, offset)

			roomy, _ := guarded(make([]byte, size+100), offset)
			CopyUncached(roomy, src[:size])
			require.True(t, bytes.Equal(slices.Concat(src[:size], make([]byte, 100)), roomy), "a source of %d bytes", size)
		}
	}
}
