package judge

import (
	"math"
	"math/rand/v2"

	"github.com/goccl/goccl/coll/dtype"
)

// A gauge holds the inputs with which one element measures where two ranks meet.
//
// The pivot's value swallows every mark that reaches it before the partner's
// value undoes it. The result therefore counts the marks that came later.
type gauge struct {
	neutral, pivot, partner, mark uint64
	scalar                        uint64 // of a probe that scales
	// limit is the count from which the type can tell only "many".
	limit int
	// countsPartners says that marks which reach the partner first are counted too.
	countsPartners bool
	count          func(result float64) float64

	// If the rank that holds late fuses its multiply into the add of early, the
	// result is whenLate, and otherwise not. They are all 0 if fusing never shows.
	early, late, whenLate uint64
}

func (r *reduction) gauge() *gauge {
	t, f := r.Type, &formats[r.Type]
	tiniest := math.Ldexp(1, f.tiniest)
	switch {
	case r.Op != dtype.Prod:
		return r.sumGauge()
	case f.saturates():
		// The largest value stays the largest when it is doubled.
		return &gauge{
			neutral: t.Encode(1), pivot: t.Encode(f.largest), partner: t.Encode(tiniest), mark: t.Encode(2),
			limit: math.Ilogb(f.largest), countsPartners: true,
			count: func(v float64) float64 { return math.Log2(v / (f.largest * tiniest)) },
		}
	}
	// The smallest subnormal has no room for a factor near 1. Few such factors multiply without a carry.
	ulp := math.Ldexp(1, 1-f.precision)
	return &gauge{
		neutral: t.Encode(1), pivot: t.Encode(tiniest), partner: t.Encode(2 / ulp), mark: t.Encode(1 + ulp),
		limit: int(math.Sqrt(2/ulp)) - 1, countsPartners: true,
		count: func(v float64) float64 {
			fraction, _ := math.Frexp(v)
			return (2*fraction - 1) / ulp
		},
	}
}

// sumGauge cancels a large power of two, which scales exactly, and counts smallest subnormals.
func (r *reduction) sumGauge() *gauge {
	t, f := r.Type, &formats[r.Type]
	g := &gauge{scalar: t.Encode(1), limit: 1 << min(f.precision, 30)}
	switch r.Op {
	case dtype.Avg:
		g.scalar = r.scalars[0]
	case dtype.PreMulSum:
		g.scalar = t.AvgScalar(3) // its products are inexact, so that fusing shows
	default:
	}
	large, tiniest := math.Ldexp(1, math.Ilogb(f.largest)), math.Ldexp(1, f.tiniest)
	g.neutral, g.pivot, g.partner = t.Encode(math.Copysign(0, -1)), t.Encode(large), t.Encode(-large)
	g.mark = t.Encode(tiniest / t.Decode(g.scalar))
	g.count = func(v float64) float64 { return v / tiniest }
	if r.scalars != nil && !f.saturates() {
		g.findFusingPair(t)
	}
	return g
}

// findFusingPair looks among small multiples of the smallest subnormal, where even
// the product with a power of two can be inexact.
func (g *gauge) findFusingPair(t dtype.Type) {
	random := rand.New(rand.NewPCG(1, 2))
	half := max(g.mark/2, 1) // scales to a tie, if the scalar is a power of two
	for try := range 64 {
		early, late := g.mark, half
		if try > 0 {
			early, late = t.Encode(1+random.Float64()), t.Encode(-1-random.Float64())
		}
		whenLate := t.MulAdd(g.scalar, late, t.Hop(dtype.Prod, g.scalar, early), true)
		if whenLate != t.MulAdd(g.scalar, early, t.Hop(dtype.Prod, g.scalar, late), true) {
			g.early, g.late, g.whenLate = early, late, whenLate
			return
		}
	}
}

// read returns the marks that a result counts, up to the limit, or none if it is no count.
func (g *gauge) read(t dtype.Type, result uint64) int {
	count := math.Round(g.count(t.Decode(result)))
	if math.IsNaN(count) || count < 0 {
		return none
	}
	return int(min(count, float64(g.limit)))
}
