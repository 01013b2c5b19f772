// Package schedule is the form of an algorithm that package algo builds, and that the
// verifier, the cost model, the drawing, the MSCCL export and the executors read:
// MSCCL's execution model, run-length encoded.
//
// A rank has concurrent lanes, a lane is a sequence of steps, and a step moves some
// chunks. Chunks are abstract: bytes, type and operator are bound when a call runs.
// A step sends at most one message, which travels on the link of its sender, receiver
// and channel, in order. A step of several chunks handles them one after another.
package schedule

// Action is what a step does, as a set of parts that happen in this order.
type Action uint8

// The parts. The value of a step is the message, the source, or their reduction;
// with Accumulate, it is the reduction of the source and the destination. A step
// has one of MSCCL's nine combinations, none at all being its nop, or is a bare
// Send or Receive, which has no chunks.
const (
	Receive Action = 1 << iota
	Read
	Accumulate
	Write
	Send
)

// Has reports whether a includes part.
func (a Action) Has(part Action) bool { return a&part != 0 }

// Index is a rank or a chunk that moves within the Mod numbers from Base, and wraps there.
// It moves by Stride with each repeat of a Run, and by Gap with each chunk of a step.
// Start, Stride and Gap are below Mod, and not negative.
type Index struct{ Base, Mod, Start, Stride, Gap int32 }

// At returns the number for a repeat of the run and a chunk of the step.
func (x Index) At(repeat, chunk int) int {
	n := int64(x.Start) + int64(repeat)*int64(x.Stride) + int64(chunk)*int64(x.Gap)
	if n >= int64(x.Mod) && n > 0 {
		n %= int64(x.Mod)
	}
	return int(x.Base) + int(n)
}

// Run is a step repeated Times times, at least once. Fields that Action does not use are zero.
type Run struct {
	Action           Action
	SrcArea, DstArea Area
	// ViaSwitch changes no result, only the cost: the run's sends, of one source, leave the
	// rank once, and the switch copies them; or the switch reduces what the run receives,
	// which arrives once.
	ViaSwitch bool
	Phase     uint16 // 0, or 1 more than its place in Shape.Phases
	Times     int32
	Count     int32 // chunks in each step
	Line      int32 // in the file that it was read from, or 0
	From, To  Index
	Src, Dst  Index
	After     []Dependency
}

// Dependency holds each repeat of a run until a step of another lane of the same rank is
// done. In a schedule from a file that step may be past the lane's end, and so never come.
type Dependency struct{ Lane, Step, Stride int }

// At returns the step that a repeat waits for.
func (d Dependency) At(repeat int) int { return d.Step + repeat*d.Stride }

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
