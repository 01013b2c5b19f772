// Package algo builds schedules: the sends, receives and reductions that each rank
// performs in a collective. It does no I/O, and equal inputs give equal schedules.
//
// A rank has concurrent lanes, a lane is a sequence of steps, and a step moves one
// chunk. Messages have no tags: on one channel, the k-th send from one rank to another
// meets the k-th receive. Chunks are abstract, so one schedule serves every count,
// type and operator.
package algo

import "github.com/goccl/goccl/internal/schedule"

// Collective is what a schedule computes.
type Collective = schedule.Collective

// The collectives.
const (
	AllReduce     = schedule.AllReduce
	Reduce        = schedule.Reduce
	ReduceScatter = schedule.ReduceScatter
	Broadcast     = schedule.Broadcast
	AllGather     = schedule.AllGather
)

// Schedule is an algorithm for a fixed number of ranks. It is immutable.
type Schedule schedule.Schedule

// String lists the steps of every lane.
func (s *Schedule) String() string { return (*schedule.Schedule)(s).String() }

// Spec is all of a schedule but its steps.
type Spec struct {
	Name       string
	Collective Collective
	// Ranks is 1 to 16384.
	Ranks int
	// Root is the root of Reduce and Broadcast.
	Root int
	// Chunks is the number of pieces in the larger of input and output, up to 2^24.
	// For ReduceScatter and AllGather it is a multiple of Ranks.
	Chunks int
	// Scratch is the number of chunks of temporary storage on each rank, up to 2^24.
	Scratch int
}

// Chunk names a chunk of one of a rank's buffers. Numbers wrap around, so -1 is the last.
type Chunk struct {
	area          schedule.Area
	index, stride int
}

// In names a chunk of the input, which is read-only. Each read multiplies by the
// rank's scalar under PreMulSum, fused with the reduction of the same step.
// In Broadcast only the root has an input.
func In(i int) Chunk { return Chunk{area: schedule.In, index: i} }

// Out names a chunk of the output, which may hold partial results on the way.
// In Reduce only the root has an output.
func Out(i int) Chunk { return Chunk{area: schedule.Out, index: i} }

// Scratch names a chunk of temporary storage.
func Scratch(i int) Chunk { return Chunk{area: schedule.Scratch, index: i} }

// Step makes the chunk's number move by stride with each repeat; see [Lane.Times].
func (c Chunk) Step(stride int) Chunk {
	c.stride = stride
	return c
}
