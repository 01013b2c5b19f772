package algo

import (
	"errors"
	"fmt"

	"github.com/goccl/goccl/internal/schedule"
)

const (
	maxChunks  = 1 << 24
	maxRepeats = 1 << 24
)

// Rank is one rank's part of a schedule under construction.
type Rank struct {
	// ID is the rank's number.
	ID int

	*builder
	lanes []*Lane
}

// builder is what the ranks of one Build share.
type builder struct {
	shape   *schedule.Shape
	current *Rank
	rank    int // current's number, which the program cannot change
	err     error
}

// Build calls program once for each rank and returns the schedule that it
// describes. It checks that the schedule is well formed, not that it is right.
func Build(spec Spec, program func(*Rank)) (*Schedule, error) {
	shape := schedule.Shape(spec)
	if err := checkShape(&shape); err != nil {
		return nil, fmt.Errorf("algo: %s: %w", spec.Name, err)
	}
	if program == nil {
		return nil, fmt.Errorf("algo: %s: the program is nil", spec.Name)
	}
	lanes := make([][]schedule.Lane, spec.Ranks)
	b := &builder{shape: &shape}
	for id := range lanes {
		r := &Rank{ID: id, builder: b}
		b.current, b.rank = r, id
		program(r)
		for _, l := range r.lanes {
			if l.times != 1 || l.after != nil {
				l.fail("Times or After has no step to apply to")
			}
			lanes[id] = append(lanes[id], l.built)
		}
		if r.err == nil {
			r.err = errors.Join(checkDependencies(lanes[id]), checkLinks(id, spec.Ranks, lanes[id]))
		}
		if r.err != nil {
			return nil, fmt.Errorf("algo: %s: rank %d: %w", spec.Name, id, r.err)
		}
	}
	return (*Schedule)(schedule.New(shape, lanes)), nil
}

func checkShape(s *schedule.Shape) error {
	switch {
	case s.Collective < AllReduce || s.Collective > AllGather:
		return fmt.Errorf("%v is no collective", s.Collective)
	case s.Ranks < 1 || s.Ranks > schedule.MaxRanks:
		return fmt.Errorf("%d ranks, want 1 to %d", s.Ranks, schedule.MaxRanks)
	case s.Root < 0 || s.Root >= s.Ranks:
		return fmt.Errorf("root %d is not one of the %d ranks", s.Root, s.Ranks)
	case s.Chunks < 1 || s.Chunks > maxChunks:
		return fmt.Errorf("%d chunks, want 1 to %d", s.Chunks, maxChunks)
	case s.Collective.Blocked() && s.Chunks%s.Ranks != 0:
		return fmt.Errorf("%d chunks do not divide among the %d ranks of %v", s.Chunks, s.Ranks, s.Collective)
	case s.Scratch < 0 || s.Scratch > maxChunks:
		return fmt.Errorf("%d scratch chunks, want 0 to %d", s.Scratch, maxChunks)
	}
	return nil
}

func checkDependencies(lanes []schedule.Lane) error {
	for i := range lanes {
		for _, r := range lanes[i].Runs {
			for _, d := range r.After {
				steps, last := lanes[d.Lane].Steps(), d.Step+int(r.Times-1)*d.Stride
				if min(d.Step, last) < 0 || max(d.Step, last) >= steps {
					return fmt.Errorf("lane %d waits for steps %d to %d of lane %d, which has %d", i, d.Step, last, d.Lane, steps)
				}
			}
		}
	}
	return nil
}

// checkLinks gives each end of a link to one lane, so that its messages have one order.
func checkLinks(rank, ranks int, lanes []schedule.Lane) error {
	type end struct {
		verb          string
		peer, channel int
	}
	owners := make(map[end]int)
	claim := func(lane int, verb string, peers schedule.Index, times int32) error {
		if peers.Stride == 0 {
			times = 1
		}
		for i := range min(int(times), ranks) {
			e := end{verb, (int(peers.Start) + i*int(peers.Stride)) % ranks, lanes[lane].Channel}
			if e.peer == rank {
				return fmt.Errorf("lane %d would %s its own rank", lane, verb)
			}
			if owner, taken := owners[e]; taken && owner != lane {
				return fmt.Errorf("lanes %d and %d both %s rank %d on channel %d", owner, lane, verb, e.peer, e.channel)
			}
			owners[e] = lane
		}
		return nil
	}
	for i := range lanes {
		for _, r := range lanes[i].Runs {
			var err error
			if r.Action.Has(schedule.Receive) {
				err = claim(i, "receive from", r.From, r.Times)
			}
			if err == nil && r.Action.Has(schedule.Send) {
				err = claim(i, "send to", r.To, r.Times)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
