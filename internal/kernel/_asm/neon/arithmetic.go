package neon

// A codec moves elements between memory and the form in which they are accumulated.
type codec struct {
	lanes lanes
	parts int // the registers that one vector widens to
	// Both work in place: the packed vector is the first of the parts, which are consecutive.
	widen, narrow func(a *assembler, v vec)
}

// A binary computes x = f(x, y). A hop may overwrite y, and reads the factor in the forms that have one.
type binary func(a *assembler, x, y vec)

// arithmetic describes one kernel.
type arithmetic struct {
	codec
	form  string // a constant of package kernel
	hop   binary
	scale binary // set in the forms that scale their inputs
}

// floatKernels returns every form, given how a float32 is rounded to the type, and the fused hop.
func floatKernels(c codec, infinity uint32, round func(*assembler, vec), mulAdd binary) []arithmetic {
	rounded := func(ins instruction) binary {
		return func(a *assembler, x, y vec) {
			a.set(x, ins, x, y)
			round(a, x)
		}
	}
	add, multiply := rounded(fadd), rounded(fmul)
	nans := magnitudeBits(c.lanes) - infinity
	return []arithmetic{
		{codec: c, form: "sum", hop: add},
		{codec: c, form: "prod", hop: multiply},
		{codec: c, form: "split", scale: multiply, hop: func(a *assembler, acc, x vec) {
			multiply(a, x, factor)
			add(a, acc, x)
		}},
		{codec: c, form: "fused", scale: multiply, hop: mulAdd},
		extreme("greatest", c.lanes, c.lanes.max, infinity, nans),
		extreme("least", c.lanes, c.lanes.min, infinity, -nans),
	}
}

func magnitudeBits(l lanes) uint32 { return 1<<(8*l.size-1) - 1 }

// canonical replaces every NaN of a float32 by the one that results have.
func canonical(a *assembler, x vec) {
	a.set(t0, fcmeq, x, x)
	a.set(x, bif, a.splat(lanes32, magnitudeBits(lanes32)), t0)
}

func float32Kernels() []arithmetic {
	nothing := func(*assembler, vec) {}
	return floatKernels(codec{lanes32, 1, nothing, canonical}, 0x7F800000, nothing,
		func(a *assembler, acc, x vec) { a.set(acc, fmla, x, factor) })
}

// halfKernels is for a 16-bit float, accumulated as float32. That has over twice
// the precision, so a sum or a product may be rounded to it first.
func halfKernels(low, high instruction, infinity uint32, round, pack func(*assembler, vec)) []arithmetic {
	c := codec{
		lanes: lanes16, parts: 2,
		widen: func(a *assembler, v vec) {
			a.set(v+1, high, v)
			a.set(v, low, v)
		},
		narrow: func(a *assembler, v vec) {
			canonical(a, v)
			canonical(a, v+1)
			pack(a, v)
		},
	}
	return floatKernels(c, infinity, round, func(a *assembler, acc, x vec) {
		mulAddToOdd(a, acc, x)
		round(a, acc)
	})
}

func float16Kernels() []arithmetic {
	round := func(a *assembler, x vec) {
		a.set(x, fcvtn, x)
		a.set(x, fcvtl, x)
	}
	return halfKernels(fcvtl, fcvtl2, 0x7C00, round, func(a *assembler, v vec) {
		a.set(v, fcvtn, v)
		a.set(v, fcvtn2, v+1)
	})
}

func bfloat16Kernels() []arithmetic {
	// A NaN survives this, because none here has bits in its low half.
	round := func(a *assembler, x vec) {
		a.set(t0, cmtst, x, a.splat(lanes32, 1<<16))
		a.set(x, lanes32.add, x, a.splat(lanes32, 0x7FFF))
		a.set(x, lanes32.sub, x, t0)
		a.set(x, and, x, a.splat(lanes32, 0xFFFF0000))
	}
	return halfKernels(shll, shll2, 0x7F80, round, func(a *assembler, v vec) { a.set(v, uzp2, v, v+1) })
}

// mulAddToOdd leaves in acc a float32 that rounds to 16 bits as acc + x*factor does: an
// even result that lost something moves one place toward the true value. It finds the sign
// of the loss from two residues, as half.mulAdd does for amd64.
func mulAddToOdd(a *assembler, acc, x vec) {
	const result, lost, step, mask = t0, t1, t2, t3
	a.set(result, orr, acc, acc)
	a.set(result, fmla, x, factor)
	a.set(lost, fsub, acc, result)
	a.set(lost, fmla, x, factor)
	a.set(step, orr, result, result)
	a.set(step, fmls, x, factor)
	a.set(step, fsub, acc, step)
	a.set(lost, fadd, lost, step)
	// A residue overflows only where a tie is a true one. Adding lost*0 makes that NaN.
	a.set(lost, fmla, lost, a.splat(lanes32, 0))

	a.set(mask, and, result, a.splat(lanes32, 1<<31))
	a.set(lost, eor, lost, mask)
	a.set(step, below0, lost)
	a.set(mask, above0, lost)
	a.set(step, lanes32.sub, step, mask)
	a.set(mask, cmtst, result, a.splat(lanes32, 1))
	a.set(step, bic, step, mask)
	a.set(acc, lanes32.add, result, step)
}

// extreme compares integer keys in the order of the values. The shift wraps every
// NaN round to the end that loses. The CPU's own FMAXNM lets a signalling NaN win.
func extreme(form string, l lanes, pick instruction, infinity, shift uint32) arithmetic {
	magnitude := func(a *assembler) vec { return a.splat(l, magnitudeBits(l)) }
	flip := func(a *assembler, v vec) {
		a.set(t0, l.negative, v)
		a.set(t0, and, t0, magnitude(a))
		a.set(v, eor, v, t0)
	}
	c := codec{
		lanes: l, parts: 1,
		widen: func(a *assembler, v vec) {
			flip(a, v)
			a.set(v, l.add, v, a.splat(l, shift))
		},
		narrow: func(a *assembler, v vec) {
			a.set(v, l.sub, v, a.splat(l, shift))
			flip(a, v)
			a.set(t0, and, v, magnitude(a))
			a.set(t0, l.greater, t0, a.splat(l, infinity))
			a.set(v, bit, magnitude(a), t0)
		},
	}
	return arithmetic{codec: c, form: form, hop: func(a *assembler, acc, x vec) { a.set(acc, pick, acc, x) }}
}
