package judge

import (
	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
)

// A scaling is a way to apply the scalar of Avg or PreMulSum.
type scaling uint8

const (
	unscaled      scaling = iota
	fused                 // a rank's product and the partial that it receives round together
	split                 // the product rounds first
	mixed                 // fused or split by position, as under LL128
	float32Scalar         // split, with 1/n held in float32, as RCCL does for 8-bit floats
	scaleSum              // the sum is multiplied by 1/n in the accumulator
	scaleNarrowed         // the sum is narrowed, and then multiplied
)

var scalingNames = [...]string{
	fused:         ", fused multiply",
	split:         ", split multiply",
	mixed:         ", multiply fused or split by position",
	float32Scalar: ", split multiply by a float32 scalar",
	scaleSum:      ", scaled after the sum",
	scaleNarrowed: ", scaled after narrowing the sum",
}

// An arithmetic is one legal way to compute a reduction's steps.
type arithmetic struct {
	scaling     scaling
	accumulator dtype.Type // holds the partial results
}

// arithmetics lists the legal ones, the most common first.
func (r *reduction) arithmetics() []arithmetic {
	t, f := r.Type, &formats[r.Type]
	if r.scalars == nil {
		all := []arithmetic{{unscaled, t}}
		if r.Op == dtype.Sum && r.Kind != backend.Reduce {
			for _, wide := range f.accumulators {
				all = append(all, arithmetic{unscaled, wide})
			}
		}
		return all
	}
	all := []arithmetic{{fused, t}, {split, t}}
	switch {
	case f.saturates() && r.Op == dtype.Avg:
		all = []arithmetic{{split, t}, {float32Scalar, t}}
	case f.saturates():
		all = all[1:]
	case t == dtype.Float32 || t == dtype.Float64:
		all = append(all, arithmetic{mixed, t})
	}
	if r.Op == dtype.Avg && r.Kind == backend.ReduceScatter {
		if t == dtype.Float32 {
			all = append(all, arithmetic{scaleSum, t})
		}
		for _, wide := range f.accumulators {
			all = append(all, arithmetic{scaleSum, wide}, arithmetic{scaleNarrowed, wide})
		}
	}
	return all
}

// name returns the end of an explanation.
func (a arithmetic) name(t dtype.Type) string {
	if a.accumulator != t {
		return ", " + a.accumulator.String() + " accumulator" + scalingNames[a.scaling]
	}
	return scalingNames[a.scaling]
}

func (a arithmetic) scalesLast() bool { return a.scaling == scaleSum || a.scaling == scaleNarrowed }

// term returns a rank's input x as a partial result.
func (r *reduction) term(a arithmetic, rank int, x uint64) uint64 {
	t := r.Type
	switch {
	case a.scaling == unscaled || a.scalesLast():
		return convert(x, t, a.accumulator)
	case a.scaling == float32Scalar:
		const wide = dtype.Float32
		return convert(wide.Hop(dtype.Prod, wide.AvgScalar(r.ranks()), convert(x, t, wide)), wide, t)
	}
	return t.Hop(dtype.Prod, r.scalars[rank], x)
}

// narrowed returns a partial result after a trip through the element type.
func (r *reduction) narrowed(a arithmetic, partial uint64) uint64 {
	return convert(convert(partial, a.accumulator, r.Type), r.Type, a.accumulator)
}

// finish turns the last partial result into the reduced element.
func (r *reduction) finish(a arithmetic, partial uint64) uint64 {
	if a.scaling == scaleSum {
		partial = a.accumulator.Hop(dtype.Prod, partial, a.accumulator.AvgScalar(r.ranks()))
	}
	reduced := convert(partial, a.accumulator, r.Type)
	if a.scaling == scaleNarrowed {
		return r.Type.Hop(dtype.Prod, reduced, r.scalars[0])
	}
	return reduced
}

// evaluate reduces element i in the given order, with shift added to its ranks.
func (r *reduction) evaluate(a arithmetic, o order, shift, i int) uint64 {
	var room [16]uint64
	waiting := room[:0]
	var partial uint64
	for at, s := range o {
		switch s.action {
		case merge:
			last := len(waiting) - 1
			partial, waiting = a.accumulator.Hop(r.Op, waiting[last], partial), waiting[:last]
			continue
		case narrow:
			partial = r.narrowed(a, partial)
			continue
		case start, take:
		}
		rank := int(s.rank) + shift
		if rank >= len(r.Inputs) {
			rank -= len(r.Inputs)
		}
		switch x := r.Type.Load(r.Inputs[rank], i); {
		case at == 0 || s.action == start:
			waiting, partial = append(waiting, partial), r.term(a, rank, x)
		case a.scaling == fused:
			partial = r.Type.MulAdd(r.scalars[rank], x, partial, true)
		default:
			partial = a.accumulator.Hop(r.Op, partial, r.term(a, rank, x))
		}
	}
	return r.finish(a, partial)
}

// reproduces reports whether an order and arithmetic give the outputs of element i.
func (r *reduction) reproduces(a arithmetic, o order, shift, i int) bool {
	if a.scaling == mixed {
		return r.reproduces(arithmetic{fused, r.Type}, o, shift, i) || r.reproduces(arithmetic{split, r.Type}, o, shift, i)
	}
	return r.gives(i, r.evaluate(a, o, shift, i))
}
