// Package kernel reduces and copies runs of elements. Every kernel equals the
// scalar definition in package dtype bit for bit, on any CPU.
//
// Buffers may have any alignment and any length that is a whole number of
// elements. A destination may be the very same bytes as an operand, but must
// not overlap one otherwise. An operand that is too short causes a panic.
// Nothing here allocates.
//
// On amd64 with AVX2, FMA and F16C the kernels are assembly, which the program
// in _asm generates. Portable Go runs elsewhere, under the build tag purego, and
// in race builds, since the race detector does not see into assembly.
package kernel

import "github.com/goccl/goccl/coll/dtype"

// MaxInputs is the most inputs that one Fold takes.
const MaxInputs = 8

// Input is one rank's own contribution to a reduction.
type Input struct {
	Data   []byte
	Scalar uint64 // the rank's factor; read under PreMulSum only
}

// A form is what one hop computes.
type form uint8

const (
	sum form = iota
	prod
	greatest
	least
	split // PreMulSum that rounds each product
	fused // PreMulSum that does not
	formCount
)

const typeCount = dtype.Float8E5M2FNUZ + 1

// Reducer applies one operator to one element type.
type Reducer struct {
	typ      dtype.Type
	form     form
	vector   uint8    // the number of the assembly kernel, or 0 for portable Go
	size     int      // of one element
	unscaled *Reducer // the one that combines partial results
}

// reducerTable holds every Reducer of one implementation.
type reducerTable [typeCount][formCount]Reducer

var reducers reducerTable

func init() { reducers.fill(hasVectors) }

func (table *reducerTable) fill(vectors bool) {
	for t := dtype.Int8; t < typeCount; t++ {
		for f := range formCount {
			r := &table[t][f]
			*r = Reducer{typ: t, form: f, size: t.Size(), unscaled: r}
			if r.scales() {
				r.unscaled = &table[t][sum]
			}
			if vectors {
				r.vector = vectorKernels[t][f]
			}
		}
		if !t.IsFloat() || t.Size() == 1 {
			table[t][fused] = table[t][split]
		}
	}
}

var formOf = [...]form{dtype.Sum: sum, dtype.Prod: prod, dtype.Max: greatest, dtype.Min: least, dtype.PreMulSum: split}

func (table *reducerTable) find(t dtype.Type, op dtype.Op, fuse bool) *Reducer {
	if op == dtype.PreMulSum && fuse {
		return &table[t][fused]
	}
	return &table[t][formOf[op]]
}

// For returns the Reducer for a valid type and operator. Avg is not an operator
// here: callers run PreMulSum for floats, and Sum and Divide for integers.
// Fused has the meaning that it has in [dtype.Type.MulAdd].
func For(t dtype.Type, op dtype.Op, fused bool) *Reducer { return reducers.find(t, op, fused) }

func (r *Reducer) scales() bool { return r.form >= split }

const shortOperand = "kernel: an operand is shorter than the destination"

// Fold takes 1 to MaxInputs inputs, in order, into a partial result, rounding at
// each hop, and stores the result in dst. It reads len(dst) bytes of each operand.
//
// A nil partial starts the reduction with the first input, which is scaled under
// PreMulSum and otherwise taken byte for byte.
func (r *Reducer) Fold(dst, partial []byte, inputs []Input) {
	size := len(dst) &^ (r.size - 1)
	var factor *uint64 // of the partial, if that is an input
	if partial == nil {
		if r.scales() {
			factor = &inputs[0].Scalar
		}
		partial, inputs = inputs[0].Data, inputs[1:]
	}
	if len(partial) < size {
		panic(shortOperand)
	}
	for i := range inputs {
		if len(inputs[i].Data) < size {
			panic(shortOperand)
		}
	}
	switch {
	case len(inputs) == 0 && factor == nil:
		copy(dst[:size], partial)
	case r.vector != 0:
		r.foldAssembly(dst, partial, size, factor, inputs)
	default:
		r.foldPortable(dst[:size], partial, factor, inputs)
	}
}

// Combine stores in dst one hop of two partial results, neither of which is scaled.
func (r *Reducer) Combine(dst, a, b []byte) {
	r.unscaled.Fold(dst, nil, []Input{{Data: a}, {Data: b}})
}

// Divide finishes an integer Avg in place.
func (r *Reducer) Divide(sums []byte, ranks int) {
	if ranks >= 2 {
		divide(r.typ, sums, ranks)
	}
}

// CopyUncached is copy for a destination that will not be read soon: where the
// CPU can, it stores past the caches. The bytes are visible to other goroutines
// as after copy. The slices must not overlap.
func CopyUncached(dst, src []byte) { copyUncached(dst, src) }

// Name says which kernels this process uses, such as "avx2" or "portable".
func Name() string {
	if hasVectors {
		return "avx2"
	}
	return "portable"
}
