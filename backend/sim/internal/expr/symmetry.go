package expr

import (
	"slices"

	"github.com/goccl/goccl/internal/schedule"
)

// isSymmetric reports whether each rank's lanes are rank 0's, rotated: peers moved
// by the rank's number, and chunks of a whole vector by as many blocks.
func isSymmetric(s *schedule.Schedule) bool {
	shape := s.Shape()
	if shape.Collective.Rooted() || shape.Placement == schedule.InPlace || shape.Chunks%shape.Ranks != 0 {
		return false
	}
	for rank := 1; rank < shape.Ranks; rank++ {
		sameRun := func(first, r schedule.Run) bool { return isRotated(shape, rank, first, r) }
		sameLane := func(first, l schedule.Lane) bool {
			return first.Channel == l.Channel && slices.EqualFunc(first.Runs, l.Runs, sameRun)
		}
		if !slices.EqualFunc(s.Lanes(0), s.Lanes(rank), sameLane) {
			return false
		}
	}
	return true
}

func isRotated(shape *schedule.Shape, rank int, first, r schedule.Run) bool {
	moved := func(part schedule.Action, from, to schedule.Index, by, modulus int) bool {
		return !r.Action.Has(part) || by == 0 && from == to || int(from.Mod) == modulus &&
			to == schedule.Index{Mod: from.Mod, Start: int32((int(from.Start) + by) % modulus), Stride: from.Stride, Gap: from.Gap}
	}
	return first.Action == r.Action && first.Times == r.Times && first.Count == r.Count &&
		first.SrcArea == r.SrcArea && first.DstArea == r.DstArea && slices.Equal(first.After, r.After) &&
		moved(schedule.Receive, first.From, r.From, rank, shape.Ranks) &&
		moved(schedule.Send, first.To, r.To, rank, shape.Ranks) &&
		moved(schedule.Read, first.Src, r.Src, chunkShift(shape, r.SrcArea, rank), shape.Size(r.SrcArea)) &&
		moved(schedule.Write, first.Dst, r.Dst, chunkShift(shape, r.DstArea, rank), shape.Size(r.DstArea))
}

// chunkShift returns how far the chunks of an area move from rank 0 to rank.
func chunkShift(shape *schedule.Shape, a schedule.Area, rank int) int {
	if a == schedule.Scratch || shape.Size(a) != shape.Chunks {
		return 0
	}
	return rank * (shape.Chunks / shape.Ranks)
}
