// Package schedule is the form of an algorithm that package algo builds and the
// executors read: MSCCL's execution model, run-length encoded.
//
// A rank has concurrent lanes, a lane is a sequence of steps, and a step moves one
// chunk. Chunks are abstract: bytes, type and operator are bound when a call runs.
// A message travels on the link of its sender, receiver and channel, in order.
package schedule

import (
	"fmt"
	"iter"
	"strings"
)

// MaxRanks is the most ranks of a schedule.
const MaxRanks = 16384

// Collective is what a schedule computes.
type Collective uint8

// The collectives.
const (
	AllReduce Collective = iota + 1
	Reduce
	ReduceScatter
	Broadcast
	AllGather
)

func (c Collective) String() string {
	if c < AllReduce || c > AllGather {
		return fmt.Sprintf("Collective(%d)", uint8(c))
	}
	return [...]string{"AllReduce", "Reduce", "ReduceScatter", "Broadcast", "AllGather"}[c-1]
}

// Rooted reports whether the collective has a root.
func (c Collective) Rooted() bool { return c == Reduce || c == Broadcast }

// Blocked reports whether the larger buffer is a block for each rank.
func (c Collective) Blocked() bool { return c == ReduceScatter || c == AllGather }

// Area is one of a rank's buffers.
type Area uint8

// The areas. In is never written; reading it applies the rank's PreMulSum scalar.
const (
	In Area = iota
	Out
	Scratch
)

func (a Area) String() string { return [...]string{"in", "out", "scratch"}[a] }

// Action is what a step does, as a set of parts that happen in this order.
type Action uint8

// The parts. The value of a step is the message, the source, or their reduction;
// with Accumulate, it is the reduction of the source and the destination.
const (
	Receive Action = 1 << iota
	Read
	Accumulate
	Write
	Send
)

// Has reports whether a includes part.
func (a Action) Has(part Action) bool { return a&part != 0 }

// Index is a number that moves by Stride with each repeat of a Run, wrapping at
// the count of what it indexes. Both fields are below that count, and not negative.
type Index struct{ Start, Stride int32 }

func (x Index) at(repeat, modulus int) int {
	if x.Stride == 0 {
		return int(x.Start)
	}
	return int((int64(x.Start) + int64(repeat)*int64(x.Stride)) % int64(modulus))
}

// Run is a step repeated Times times. Fields that Action does not use are zero.
type Run struct {
	Action           Action
	SrcArea, DstArea Area
	Times            int32
	From, To         Index
	Src, Dst         Index
	After            []Dependency
}

// Dependency holds repeat i of a run until step Step+i*Stride of another lane of
// the same rank is done.
type Dependency struct{ Lane, Step, Stride int }

// Lane is a sequence of runs.
type Lane struct {
	Channel int
	Runs    []Run
}

// Steps returns the number of steps in the lane.
func (l *Lane) Steps() int {
	n := 0
	for i := range l.Runs {
		n += int(l.Runs[i].Times)
	}
	return n
}

// Shape is all of a schedule but its steps.
type Shape struct {
	Name       string
	Collective Collective
	Ranks      int
	Root       int
	Chunks     int // in the larger of input and output
	Scratch    int // chunks on each rank
}

// Size returns the chunks in an area.
func (s *Shape) Size(a Area) int {
	switch {
	case a == Scratch:
		return s.Scratch
	case a == In && s.Collective == AllGather, a == Out && s.Collective == ReduceScatter:
		return s.Chunks / s.Ranks
	}
	return s.Chunks
}

// BlockChunks returns the chunks into which NCCL's count is cut.
func (s *Shape) BlockChunks() int { return min(s.Size(In), s.Size(Out)) }

// Schedule is an immutable program for every rank.
type Schedule struct {
	shape Shape
	lanes [][]Lane
}

// New returns the schedule with the given lanes for each rank, which it keeps.
func New(shape Shape, lanes [][]Lane) *Schedule { return &Schedule{shape, lanes} }

// Shape returns the schedule's shape, which must not be changed.
func (s *Schedule) Shape() *Shape { return &s.shape }

// Lanes returns a rank's lanes, which must not be changed.
func (s *Schedule) Lanes(rank int) []Lane { return s.lanes[rank] }

// Step is one repeat of a Run.
type Step struct {
	*Run
	Repeat             int
	Sender, Receiver   int // the peers of Receive and Send
	SrcChunk, DstChunk int
}

// Cursor walks the steps of a lane without expanding it.
type Cursor struct {
	shape  *Shape
	runs   []Run
	repeat int
}

// Cursor returns a cursor at the start of a lane.
func (s *Schedule) Cursor(rank, lane int) Cursor {
	return Cursor{shape: &s.shape, runs: s.lanes[rank][lane].Runs}
}

// Peek returns the current step, or false at the end.
func (c *Cursor) Peek() (Step, bool) {
	if len(c.runs) == 0 {
		return Step{}, false
	}
	r, i := &c.runs[0], c.repeat
	return Step{
		Run: r, Repeat: i,
		Sender: r.From.at(i, c.shape.Ranks), Receiver: r.To.at(i, c.shape.Ranks),
		SrcChunk: r.Src.at(i, c.shape.Size(r.SrcArea)), DstChunk: r.Dst.at(i, c.shape.Size(r.DstArea)),
	}, true
}

// Advance moves past the current step.
func (c *Cursor) Advance() {
	if c.repeat++; c.repeat == int(c.runs[0].Times) {
		c.runs, c.repeat = c.runs[1:], 0
	}
}

// Steps yields the steps of a lane.
func (s *Schedule) Steps(rank, lane int) iter.Seq[Step] {
	return func(yield func(Step) bool) {
		c := s.Cursor(rank, lane)
		for step, ok := c.Peek(); ok && yield(step); step, ok = c.Peek() {
			c.Advance()
		}
	}
}

// String lists the runs of every lane.
func (s *Schedule) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %v, ranks %d, chunks %d", s.shape.Name, s.shape.Collective, s.shape.Ranks, s.shape.Chunks)
	if s.shape.Scratch > 0 {
		fmt.Fprintf(&b, ", scratch %d", s.shape.Scratch)
	}
	if s.shape.Collective.Rooted() {
		fmt.Fprintf(&b, ", root %d", s.shape.Root)
	}
	b.WriteByte('\n')
	for rank, lanes := range s.lanes {
		for i, lane := range lanes {
			fmt.Fprintf(&b, "rank %d, lane %d, channel %d\n", rank, i, lane.Channel)
			for _, r := range lane.Runs {
				fmt.Fprintf(&b, "  %s\n", s.describe(r))
			}
		}
	}
	return b.String()
}

func (s *Schedule) describe(r Run) string {
	sequence := func(start, stride int) string {
		if stride == 0 || r.Times == 1 {
			return fmt.Sprint(start)
		}
		return fmt.Sprintf("%d step %d", start, stride)
	}
	index := func(x Index, modulus int) string {
		stride := int(x.Stride)
		if stride > modulus/2 {
			stride -= modulus
		}
		return sequence(int(x.Start), stride)
	}
	var parts []string
	add := func(part Action, text string) {
		if r.Action.Has(part) {
			parts = append(parts, text)
		}
	}
	dst := fmt.Sprintf("%v[%s]", r.DstArea, index(r.Dst, s.shape.Size(r.DstArea)))
	for _, d := range r.After {
		parts = append(parts, fmt.Sprintf("after lane %d[%s]", d.Lane, sequence(d.Step, d.Stride)))
	}
	add(Receive, "receive from "+index(r.From, s.shape.Ranks))
	add(Read, fmt.Sprintf("take %v[%s]", r.SrcArea, index(r.Src, s.shape.Size(r.SrcArea))))
	add(Accumulate, "take "+dst)
	add(Write, "write "+dst)
	add(Send, "send to "+index(r.To, s.shape.Ranks))
	return fmt.Sprintf("%d x %s", r.Times, strings.Join(parts, ", "))
}
