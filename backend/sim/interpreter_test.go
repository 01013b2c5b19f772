package sim_test

import (
	"slices"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/schedule"
)

// interpreter runs one loop of a schedule naively: lanes take turns, links are
// unbounded, all chunks are padded to one length, and arithmetic is scalar.
type interpreter struct {
	*operands
	fused, scaledFirst bool
	chunks             [][3][][]uint64 // by rank, area and number
	links              map[[3]int][][]uint64
}

// interpret returns what s leaves in each rank's output.
func (o *operands) interpret(s *schedule.Schedule, fused bool) [][]byte {
	shape, size := s.Shape(), o.typ.Size()
	perBlock := shape.BlockChunks()
	inputs, outputs := make([][]byte, o.ranks), make([][]byte, o.ranks)
	for rank := range o.ranks {
		inputs[rank] = o.input(rank)
		if shape.Collective != schedule.Reduce || rank == o.root {
			outputs[rank] = make([]byte, shape.Size(schedule.Out)/perBlock*o.blockBytes())
		}
	}
	for from := 0; from < o.count; {
		length := min(2<<20, ((o.count-from)*size+16*perBlock-1)/(16*perBlock)*16) / size
		// each visits the elements of a chunk that exist, with their index in the buffer.
		each := func(chunk int, visit func(i, at int)) {
			start := from + chunk%perBlock*length
			for i := range min(length, o.count-start) {
				visit(i, chunk/perBlock*o.count+start+i)
			}
		}
		m := interpreter{operands: o, fused: fused, chunks: make([][3][][]uint64, o.ranks), links: make(map[[3]int][][]uint64)}
		for rank := range o.ranks {
			for area := range m.chunks[rank] {
				m.chunks[rank][area] = make([][]uint64, shape.Size(schedule.Area(area)))
			}
			for chunk := range m.chunks[rank][schedule.In] {
				values := make([]uint64, length)
				each(chunk, func(i, at int) { values[i] = o.typ.Load(inputs[rank], at) })
				m.chunks[rank][schedule.In][chunk] = values
			}
		}
		m.alias(shape)
		m.run(s)
		for rank, output := range outputs {
			for chunk, values := range m.chunks[rank][schedule.Out] {
				if output != nil {
					each(chunk, func(i, at int) { o.typ.Store(output, at, m.finish(values[i])) })
				}
			}
		}
		from += perBlock * length
	}
	for rank := range outputs {
		outputs[rank] = o.withBias(rank, outputs[rank])
	}
	return outputs
}

// alias makes input and output one buffer, which starts with the scaled input, if the schedule is in place.
func (m *interpreter) alias(shape *schedule.Shape) {
	for rank := 0; rank < m.ranks && shape.Placement == schedule.InPlace; rank++ {
		areas, whole := &m.chunks[rank], make([][]uint64, shape.Chunks)
		part := func(chunks int) [][]uint64 { return whole[rank*chunks%len(whole):][:chunks] }
		in := part(len(areas[schedule.In]))
		for chunk := range in {
			in[chunk] = m.read(rank, true, areas[schedule.In][chunk], nil)
		}
		areas[schedule.In], areas[schedule.Out] = in, part(len(areas[schedule.Out]))
	}
	m.scaledFirst = shape.Placement == schedule.InPlace
}

func (m *interpreter) finish(bits uint64) uint64 {
	if m.op == dtype.Avg && !m.typ.IsFloat() {
		return m.typ.Divide(bits, m.ranks)
	}
	return bits
}

func (m *interpreter) run(s *schedule.Schedule) {
	steps, done := make([][][]schedule.Step, m.ranks), make([][]int, m.ranks)
	for rank := range m.ranks {
		for lane := range s.Lanes(rank) {
			steps[rank], done[rank] = append(steps[rank], slices.Collect(s.Steps(rank, lane))), append(done[rank], 0)
		}
	}
	for moved := true; moved; {
		moved = false
		for rank := range m.ranks {
			for lane, next := range done[rank] {
				if next < len(steps[rank][lane]) && m.try(rank, s.Lanes(rank)[lane].Channel, steps[rank][lane][next], done[rank]) {
					done[rank][lane]++
					moved = true
				}
			}
		}
	}
}

// try takes a step unless it has to wait.
func (m *interpreter) try(rank, channel int, step schedule.Step, done []int) bool {
	if slices.ContainsFunc(step.After, func(d schedule.Dependency) bool { return done[d.Lane] <= d.Step+step.Repeat*d.Stride }) {
		return false
	}
	from, to := [3]int{step.Sender, rank, channel}, [3]int{rank, step.Receiver, channel}
	if step.Action.Has(schedule.Receive) && len(m.links[from]) == 0 {
		return false
	}
	for i := range int(step.Count) {
		var value []uint64
		areas, dst := &m.chunks[rank], step.Dst.At(step.Repeat, i)
		if step.Action.Has(schedule.Receive) {
			value, m.links[from] = m.links[from][0], m.links[from][1:]
		}
		if step.Action.Has(schedule.Accumulate) {
			value = areas[step.DstArea][dst]
		}
		if step.Action.Has(schedule.Read) {
			value = m.read(rank, step.SrcArea == schedule.In && !m.scaledFirst, areas[step.SrcArea][step.Src.At(step.Repeat, i)], value)
		}
		if step.Action.Has(schedule.Write) {
			areas[step.DstArea][dst] = value
		}
		if step.Action.Has(schedule.Send) {
			m.links[to] = append(m.links[to], value)
		}
	}
	return true
}

func (m *interpreter) read(rank int, isInput bool, src, partial []uint64) []uint64 {
	t := m.typ
	scaled := isInput && (m.op == dtype.PreMulSum || m.op == dtype.Avg && t.IsFloat())
	scalar := t.Load(m.scalar(rank), 0)
	if m.op == dtype.Avg {
		scalar = t.AvgScalar(m.ranks)
	}
	result := slices.Clone(src)
	for i, x := range result {
		switch {
		case scaled && partial != nil:
			result[i] = t.MulAdd(scalar, x, partial[i], m.fused)
		case scaled:
			result[i] = t.Hop(dtype.Prod, scalar, x)
		case partial != nil:
			result[i] = t.Hop(m.op, x, partial[i])
		}
	}
	return result
}
