// Package algo builds schedules: the sends, receives and reductions that each rank
// performs in a collective. It does no I/O, and equal inputs give equal schedules.
//
// A rank has concurrent lanes, a lane is a sequence of steps, and a step moves some
// chunks. Messages have no tags: on one channel, the k-th send from one rank to another
// meets the k-th receive. Chunks are abstract, so one schedule serves every count,
// type and operator.
//
// There are three ways to write an algorithm: [Compile] takes copies and reductions between
// any ranks and works out the lanes, [Build] takes each rank's lanes, and [Compose] joins
// three algorithms into a hierarchical one. [Catalog] lists those that are shipped.
package algo

import "github.com/goccl/goccl/internal/schedule"

// Collective is what a schedule computes. The zero value is none. Its methods are:
//
//	String() string // the constant's name
//	Rooted() bool   // it has a root: Reduce, Broadcast, Gather, Scatter
//	Reduces() bool  // it has an operator: AllReduce, Reduce, ReduceScatter
//	Blocked() bool  // its larger buffer is a block for each rank: ReduceScatter, AllGather, AllToAll, Gather, Scatter
type Collective = schedule.Collective

// The collectives.
const (
	AllReduce     = schedule.AllReduce
	Reduce        = schedule.Reduce
	ReduceScatter = schedule.ReduceScatter
	Broadcast     = schedule.Broadcast
	AllGather     = schedule.AllGather
	AllToAll      = schedule.AllToAll
	Gather        = schedule.Gather
	Scatter       = schedule.Scatter
	Barrier       = schedule.Barrier
)

// Placement says how input and output lie in the calls that a schedule is written for.
// The simulator runs any schedule for both kinds of call; RCCL does not. Its String method
// returns the constant's name.
type Placement = schedule.Placement

// The placements.
const (
	// OutOfPlace has them apart, and the input must stay as it is.
	OutOfPlace = schedule.OutOfPlace
	// InPlace has them in one buffer, of which the smaller is the rank's block.
	InPlace = schedule.InPlace
	// AnyPlacement claims that the schedule is right both ways.
	AnyPlacement = schedule.AnyPlacement
)

// Schedule is an algorithm for a fixed number of ranks. It is immutable. The zero value,
// like nil, is no schedule: its Spec is zero, and whatever takes a schedule refuses it.
type Schedule schedule.Schedule

// String lists the steps of every lane.
func (s *Schedule) String() string {
	if s.Spec().Ranks == 0 {
		return "no schedule"
	}
	return (*schedule.Schedule)(s).String()
}

// Spec returns all of the schedule but its steps.
func (s *Schedule) Spec() Spec {
	if s == nil {
		return Spec{}
	}
	h := (*schedule.Schedule)(s).Shape()
	return Spec{
		Name: h.Name, Collective: h.Collective, Ranks: h.Ranks, Root: h.Root,
		Chunks: h.Chunks, Scratch: h.Scratch, Placement: h.Placement,
	}
}

// Spec is all of a schedule but its steps.
type Spec struct {
	// Name labels reports, drawings and files.
	Name       string
	Collective Collective
	// Ranks is 1 to 16384.
	Ranks int
	// Root is the root of Reduce, Broadcast, Gather and Scatter.
	Root int
	// Chunks is the number of pieces in the larger of input and output, up to 2^24.
	// Where that has a block for each rank, it is a multiple of Ranks. A Barrier has 0.
	Chunks int
	// Scratch is the number of chunks of temporary storage on each rank, up to 2^24.
	Scratch   int
	Placement Placement

	_ struct{} // callers must name their fields
}
