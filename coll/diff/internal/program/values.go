package program

import (
	"math"

	"github.com/goccl/goccl/coll/diff/internal/observed"
	"github.com/goccl/goccl/coll/dtype"
)

// A style is a way to choose one element's values on all ranks.
type style uint8

const (
	ordinary style = iota
	smallIntegers
	cancelling
	overflowing
	subnormal
	special
	anyBits
	styles
)

// values returns n elements for each rank, in one style or in a mixture.
func (g generator) values(h observed.Header, ranks, n int) [][]byte {
	all := make([][]byte, ranks)
	for rank := range all {
		all[rank] = make([]byte, n*h.Type.Size())
	}
	chosen, mixed := style(g.IntN(int(styles))), g.oneIn(3)
	switch {
	case !h.Kind.Reduces():
		chosen, mixed = anyBits, false
	case g.oneIn(4):
		chosen = ordinary
	}
	column := make([]uint64, ranks)
	for i := range n {
		if mixed {
			chosen = style(g.IntN(int(styles)))
		}
		g.fill(column, h, chosen)
		for rank, bits := range column {
			h.Type.Store(all[rank], i, bits)
		}
	}
	return all
}

func (g generator) fill(column []uint64, h observed.Header, s style) {
	for rank := range column {
		if h.Type.IsFloat() {
			column[rank] = g.float(h, s)
		} else {
			column[rank] = g.integer(h, s)
		}
	}
	switch t := h.Type; {
	case !t.IsFloat():
	case s == cancelling: // a large value and its negative, among small ones
		large := min(largest(t), math.Ldexp(1+g.Float64(), 2+g.IntN(7*t.Size())))
		column[g.IntN(len(column))], column[g.IntN(len(column))] = t.Encode(large), t.Encode(-large)
	case s == special && g.oneIn(3): // only then do -0 and NaN survive every operator
		for rank := range column {
			column[rank] = column[0]
		}
	}
}

func (g generator) integer(h observed.Header, s style) uint64 {
	top := uint64(1) << (8*h.Type.Size() - 1)
	bits := g.Uint64()
	switch s {
	case smallIntegers, subnormal:
		bits = uint64(g.Int64N(15) - 7)
	case overflowing, special:
		bits = pick(g, 0, 1, top-1, top, top+1, math.MaxUint64)
	}
	if h.Op == dtype.Prod && s != special {
		bits |= 1 // even factors soon leave only zeros
	}
	return bits
}

func (g generator) float(h observed.Header, s style) uint64 {
	t, sign := h.Type, pick(g, 1.0, -1.0)
	switch s {
	case smallIntegers:
		return t.Encode(float64(g.IntN(9) - 4))
	case overflowing:
		return t.Encode(pick(g, 1, sign) * largest(t) * pick(g, 1, g.Float64(), g.Float64()/4))
	case subnormal:
		return t.Encode(sign * t.Decode(uint64(1+g.IntN(1<<(2*t.Size())))))
	case special:
		return t.Encode(sign * pick(g, 0, 0, math.Inf(1), math.NaN(), 1, largest(t), t.Decode(1)))
	case anyBits:
		return g.Uint64()
	}
	if h.Op == dtype.Prod {
		return t.Encode(sign * (0.5 + g.Float64()))
	}
	return t.Encode(g.NormFloat64())
}

// largest returns the largest finite value of a float type.
func largest(t dtype.Type) float64 {
	for bits := t.Encode(math.MaxFloat64); ; bits-- {
		if v := t.Decode(bits); !math.IsInf(v, 0) && !math.IsNaN(v) {
			return v
		}
	}
}

func (g generator) scalar(t dtype.Type) uint64 {
	if !t.IsFloat() {
		return t.Encode(float64(g.IntN(11) - 3))
	}
	return t.Encode(pick(g, 1, 0.25, -1, 0.25+g.Float64(), 0.25+g.Float64(), g.NormFloat64()))
}
