package schedule

import (
	"errors"
	"fmt"
)

// CheckBuilt refuses nil and the zero Schedule.
func (s *Schedule) CheckBuilt() error {
	if s == nil || s.lanes == nil {
		return errors.New("the schedule is nil, or was never built")
	}
	return nil
}

// Check reports a shape that no schedule can have.
func (s *Shape) Check() error {
	switch {
	case s.Collective < AllReduce || s.Collective > Barrier:
		return fmt.Errorf("%v is no collective", s.Collective)
	case s.Ranks < 1 || s.Ranks > MaxRanks:
		return fmt.Errorf("%d ranks, want 1 to %d", s.Ranks, MaxRanks)
	case s.Root < 0 || s.Root >= s.Ranks:
		return fmt.Errorf("root %d is not one of the %d ranks", s.Root, s.Ranks)
	case s.Placement > AnyPlacement:
		return fmt.Errorf("placement %d is none of the three", uint8(s.Placement))
	case s.Collective == Barrier && (s.Chunks != 0 || s.Scratch != 0):
		return fmt.Errorf("%d chunks and %d of scratch, but a Barrier has none", s.Chunks, s.Scratch)
	case s.Collective == Barrier:
	case s.Chunks < 1 || s.Chunks > MaxChunks:
		return fmt.Errorf("%d chunks, want 1 to %d", s.Chunks, MaxChunks)
	case s.Collective.Blocked() && s.Chunks%s.Ranks != 0:
		return fmt.Errorf("%d chunks do not divide among the %d ranks of %v", s.Chunks, s.Ranks, s.Collective)
	case s.Scratch < 0 || s.Scratch > MaxChunks:
		return fmt.Errorf("%d scratch chunks, want 0 to %d", s.Scratch, MaxChunks)
	}
	return nil
}
