// Package kernel reduces and copies runs of elements. Every kernel equals the
// scalar definition in package dtype bit for bit, on any CPU.
//
// Buffers may have any alignment and any length that is a whole number of
// elements. A destination may be the very same bytes as an operand, but must
// not overlap one otherwise. Nothing here allocates.
package kernel

import "github.com/goccl/goccl/coll/dtype"

// MaxInputs is the most inputs that one Fold takes.
const MaxInputs = 8

// Input is one rank's own contribution to a reduction.
type Input struct {
	Data   []byte
	Scalar uint64 // the rank's factor; read under PreMulSum only
}

// Reducer applies one operator to one element type.
type Reducer struct {
	typ   dtype.Type
	op    dtype.Op
	fused bool
}

// For returns the Reducer for a valid type and operator. Avg is not an operator
// here: callers run PreMulSum for floats, and Sum and Divide for integers.
// Fused has the meaning that it has in [dtype.Type.MulAdd].
func For(t dtype.Type, op dtype.Op, fused bool) *Reducer { return &Reducer{t, op, fused} }

// Fold takes 1 to MaxInputs inputs, in order, into a partial result, rounding at
// each hop, and stores the result in dst. It reads len(dst) bytes of each operand.
//
// A nil partial starts the reduction with the first input, which is scaled under
// PreMulSum and otherwise taken byte for byte.
func (r *Reducer) Fold(dst, partial []byte, inputs []Input) {
	t := r.typ
	for i := range len(dst) / t.Size() {
		var acc uint64
		rest := inputs
		if partial != nil {
			acc = t.Load(partial, i)
		} else if acc, rest = t.Load(inputs[0].Data, i), inputs[1:]; r.op == dtype.PreMulSum {
			acc = t.Hop(dtype.Prod, inputs[0].Scalar, acc)
		}
		for _, in := range rest {
			if r.op == dtype.PreMulSum {
				acc = t.MulAdd(in.Scalar, t.Load(in.Data, i), acc, r.fused)
			} else {
				acc = t.Hop(r.op, t.Load(in.Data, i), acc)
			}
		}
		t.Store(dst, i, acc)
	}
}

// Combine stores in dst one hop of two partial results, neither of which is scaled.
func (r *Reducer) Combine(dst, a, b []byte) {
	t := r.typ
	for i := range len(dst) / t.Size() {
		t.Store(dst, i, t.Hop(r.op, t.Load(a, i), t.Load(b, i)))
	}
}

// Divide finishes an integer Avg in place.
func (r *Reducer) Divide(sums []byte, ranks int) {
	t := r.typ
	for i := range len(sums) / t.Size() {
		t.Store(sums, i, t.Divide(t.Load(sums, i), ranks))
	}
}

// CopyUncached is copy for a destination that will not be read soon: where the
// CPU can, it stores past the caches. The bytes are visible to other goroutines
// as after copy. The slices must not overlap.
func CopyUncached(dst, src []byte) { copy(dst, src) }

// Name says which kernels this process uses, such as "avx2" or "portable".
func Name() string { return "portable" }
