package verify

import (
	"github.com/goccl/goccl/algo/verify/internal/machine"
	"github.com/goccl/goccl/internal/schedule"
)

// layout finds the cells of a placement.
type layout struct {
	shape   *schedule.Shape
	inPlace bool
	origins [][3]int // of each area, on each rank
}

func newLayout(shape *schedule.Shape, inPlace bool) layout {
	l := layout{shape, inPlace, make([][3]int, shape.Ranks)}
	for rank := range l.origins {
		for area := range schedule.Scratch + 1 {
			l.origins[rank][area] = shape.Origin(rank, area, inPlace)
		}
	}
	return l
}

// memory has the fingerprints in every rank's cells and in the messages in flight.
type memory struct {
	layout
	inputChunks int
	skipped     int // the leading cells of each rank, an input that no step writes, are not stored
	stored      int // cells for each rank
	cells       []value

	payloads []payload // by slot
	inFlight int64     // chunks in payloads of several

	faults  accessFaults
	history *history // in a replay
}

// payload is a message: one chunk, or several.
type payload struct {
	one  value
	many []value
}

const bytesPerMessage = 2 * 52 // a payload and the machine's part, in slices that grow

func (c *checker) storedCells(inPlace bool) int {
	if inPlace || c.size.writesInput {
		return c.shape.Cells(inPlace)
	}
	return c.shape.Cells(inPlace) - c.shape.Size(schedule.In)
}

func (c *checker) newMemory(inPlace bool) *memory {
	stored := c.storedCells(inPlace)
	return &memory{
		layout: newLayout(c.shape, inPlace), inputChunks: c.shape.Size(schedule.In),
		skipped: c.shape.Cells(inPlace) - stored, stored: stored, cells: make([]value, stored*c.shape.Ranks),
	}
}

// peek returns what a cell holds, which is the zero value if nothing.
func (m *memory) peek(rank, cell int) value {
	if cell >= m.skipped {
		if v := m.cells[rank*m.stored+cell-m.skipped]; v.terms != 0 {
			return v
		}
	}
	chunk := cell - m.origins[rank][schedule.In]
	if chunk < 0 || chunk >= m.inputChunks || !m.shape.Has(rank, schedule.In) {
		return value{}
	}
	v := source{rank, chunk}.value()
	if m.history != nil {
		v.tree = uint32(m.history.leaf(source{rank, chunk}))
	}
	return v
}

func (m *memory) load(e *machine.Event, area schedule.Area, chunk int) value {
	v := m.peek(e.Rank, m.origins[e.Rank][area]+chunk)
	if v.terms == 0 {
		m.faults.unwritten.note(e.Step, area, chunk)
		return garbage
	}
	return v
}

func (m *memory) store(e *machine.Event, chunk int, v value) {
	cell := m.origins[e.Rank][e.DstArea] + chunk
	if e.DstArea == schedule.In && !m.inPlace && !v.same(source{e.Rank, chunk}.value()) {
		m.faults.modified.note(e.Step, schedule.In, chunk)
	}
	m.cells[e.Rank*m.stored+cell-m.skipped] = v
}

// take carries out a step, and reports whether the messages in flight are within the limit.
func (m *memory) take(e *machine.Event) bool {
	var p payload
	if e.Sender != machine.None {
		slot := &m.payloads[e.InSlot]
		if p = *slot; p.many != nil {
			slot.many, m.inFlight = nil, m.inFlight-int64(len(p.many))
		}
		if e.SentCount != e.Count {
			p = payload{} // the run goes on only to find the other faults of its messages
		}
	}
	sends := e.Action.Has(schedule.Send)
	if e.Count == 1 {
		p.one = m.move(e, 0, p.one)
	} else if e.Count > 1 {
		p.many = m.moveSpan(e, p.many, sends)
	}
	if !sends {
		return true
	}
	for int(e.OutSlot) >= len(m.payloads) {
		m.payloads = append(m.payloads, payload{})
	}
	m.payloads[e.OutSlot] = p
	m.inFlight += int64(len(p.many))
	return m.inFlight*bytesPerValue+int64(len(m.payloads))*bytesPerMessage <= maxInFlight
}

func (m *memory) moveSpan(e *machine.Event, message []value, sends bool) []value {
	if e.Action.Has(schedule.Read) && e.Action.Has(schedule.Write) {
		m.checkOverlap(e)
	}
	if message == nil && sends {
		message = make([]value, e.Count)
	}
	for i := range int(e.Count) {
		if message == nil {
			m.move(e, i, value{})
		} else {
			message[i] = m.move(e, i, message[i])
		}
	}
	return message
}

// move handles one chunk of a step, given what it received, and returns the step's value.
func (m *memory) move(e *machine.Event, i int, other value) value {
	var own value
	dst := 0
	if e.Action.Has(schedule.Write) {
		dst = e.Dst.At(e.Repeat, i)
	}
	if e.Action.Has(schedule.Accumulate) {
		other = m.load(e, e.DstArea, dst)
	}
	v := other
	if e.Action.Has(schedule.Read) {
		own = m.load(e, e.SrcArea, e.Src.At(e.Repeat, i))
		if v = own; other.terms != 0 {
			v = own.plus(other)
		}
	}
	if m.history != nil {
		v.tree = uint32(m.record(e, i, own, other))
	}
	if e.Action.Has(schedule.Write) {
		m.store(e, dst, v)
	}
	return v
}
