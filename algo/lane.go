package algo

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/internal/schedule"
)

// Lane is a sequence of steps under construction. Methods that return the Lane
// modify what follows; the others append a step. [Build] reports any mistake.
type Lane struct {
	rank     *Rank
	number   int
	from, to schedule.Index
	times    int
	after    []schedule.Dependency
	built    schedule.Lane
}

// Lane adds a lane that receives from one rank and sends to another, on channel 0.
// Rank numbers wrap around, and one that no step uses may be anything.
func (r *Rank) Lane(from, to int) *Lane {
	l := &Lane{rank: r, number: len(r.lanes), times: 1}
	r.lanes = append(r.lanes, l)
	return l.From(from, 0).To(to, 0)
}

func wrap(start, stride, modulus int) schedule.Index {
	mod := func(n int) int32 { return int32((n%modulus + modulus) % modulus) }
	return schedule.Index{Start: mod(start), Stride: mod(stride)}
}

// Channel moves the whole lane to another channel. Two lanes of a rank that send
// to the same peer, or receive from it, need different channels.
func (l *Lane) Channel(channel int) *Lane {
	if channel < 0 {
		l.fail("channel %d is negative", channel)
	}
	l.built.Channel = channel
	return l
}

// From sets the rank that later steps receive from. It moves by stride with each repeat.
func (l *Lane) From(rank, stride int) *Lane {
	l.from = wrap(rank, stride, l.rank.shape.Ranks)
	return l
}

// To sets the rank that later steps send to. It moves by stride with each repeat.
func (l *Lane) To(rank, stride int) *Lane {
	l.to = wrap(rank, stride, l.rank.shape.Ranks)
	return l
}

// Times repeats the next step n times, which may be 0.
func (l *Lane) Times(n int) *Lane {
	if n < 0 || n > maxRepeats {
		l.fail("Times(%d), want 0 to %d", n, maxRepeats)
	}
	l.times = n
	return l
}

// After holds the next step until the given step, counted from 0, of another lane of
// the same rank is done. The step's number moves by stride with each repeat.
func (l *Lane) After(other *Lane, step, stride int) *Lane {
	if other == l || !slices.Contains(l.rank.lanes, other) {
		l.fail("After needs another lane of the same rank")
		return l
	}
	if stride < -maxRepeats || stride > maxRepeats {
		l.fail("After has stride %d, want %d to %d", stride, -maxRepeats, maxRepeats)
	}
	l.after = append(l.after, schedule.Dependency{Lane: other.number, Step: step, Stride: stride})
	return l
}

// Send sends src.
func (l *Lane) Send(src Chunk) { l.add(schedule.Read|schedule.Send, src, Chunk{}) }

// Recv receives into dst.
func (l *Lane) Recv(dst Chunk) { l.add(schedule.Receive|schedule.Write, Chunk{}, dst) }

// RecvCopySend receives into dst and sends the same on.
func (l *Lane) RecvCopySend(dst Chunk) {
	l.add(schedule.Receive|schedule.Write|schedule.Send, Chunk{}, dst)
}

// RecvReduceSend reduces src with what it receives, and sends the result.
func (l *Lane) RecvReduceSend(src Chunk) {
	l.add(schedule.Receive|schedule.Read|schedule.Send, src, Chunk{})
}

// RecvReduceCopy reduces src with what it receives, into dst.
func (l *Lane) RecvReduceCopy(src, dst Chunk) {
	l.add(schedule.Receive|schedule.Read|schedule.Write, src, dst)
}

// RecvReduceCopySend reduces src with what it receives, into dst, and sends the result.
func (l *Lane) RecvReduceCopySend(src, dst Chunk) {
	l.add(schedule.Receive|schedule.Read|schedule.Write|schedule.Send, src, dst)
}

// Copy copies src to dst.
func (l *Lane) Copy(src, dst Chunk) { l.add(schedule.Read|schedule.Write, src, dst) }

// Reduce reduces src into dst.
func (l *Lane) Reduce(src, dst Chunk) {
	l.add(schedule.Read|schedule.Accumulate|schedule.Write, src, dst)
}

func (l *Lane) add(action schedule.Action, src, dst Chunk) {
	run := schedule.Run{Action: action, Times: int32(l.times), After: l.after}
	l.times, l.after = 1, nil
	if l.rank != l.rank.current {
		l.fail("the lane belongs to rank %d", l.rank.ID)
	}
	if run.Times == 0 {
		return
	}
	if action.Has(schedule.Receive) {
		run.From = l.from
	}
	if action.Has(schedule.Send) {
		run.To = l.to
	}
	if action.Has(schedule.Read) {
		run.SrcArea, run.Src = src.area, l.locate(src)
	}
	if action.Has(schedule.Write) {
		if dst.area == schedule.In {
			l.fail("it writes the input, which is read-only")
		}
		run.DstArea, run.Dst = dst.area, l.locate(dst)
	}
	l.built.Runs = append(l.built.Runs, run)
}

func (l *Lane) locate(c Chunk) schedule.Index {
	shape := l.rank.shape
	size, offRoot := shape.Size(c.area), l.rank.rank != shape.Root
	switch {
	case size == 0:
		l.fail("it uses scratch, but Spec.Scratch is 0")
		return schedule.Index{}
	case offRoot && shape.Collective == Reduce && c.area == schedule.Out:
		l.fail("it uses the output, which in Reduce only the root has")
	case offRoot && shape.Collective == Broadcast && c.area == schedule.In:
		l.fail("it uses the input, which in Broadcast only the root has")
	}
	return wrap(c.index, c.stride, size)
}

func (l *Lane) fail(format string, args ...any) {
	if l.rank.err == nil {
		l.rank.err = fmt.Errorf("lane %d, step %d: %s", l.number, l.built.Steps(), fmt.Sprintf(format, args...))
	}
}
