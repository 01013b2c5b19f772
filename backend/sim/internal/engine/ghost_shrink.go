package engine

import (
	"fmt"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/wire"
)

// Survivors tell each other of their Shrinks, and each process holds the meeting itself.
// So no one process is needed.

func (m *Member) tellShrink(req *backend.ShrinkRequest) {
	m.tellCall(&wire.Shrink{About: m.about(), Exclude: req.Exclude, Abort: req.Abort, Seat: wire.SeatOf(&req.Config), Site: req.Site}, m.comm.span.peers...)
}

func (e *Engine) hearShrink(m *Member, s *wire.Shrink) error {
	for i, rank := range s.Exclude {
		if rank >= m.Size() || rank == m.rank || i > 0 && rank <= s.Exclude[i-1] {
			return fmt.Errorf("a Shrink of rank %d of %d that excludes %v", m.rank, m.Size(), s.Exclude)
		}
	}
	g := m.shrinkGuest(&backend.ShrinkRequest{Exclude: s.Exclude, Abort: s.Abort, Config: s.Seat.Config(), Site: s.Site})
	m.shrinking, m.ghost.lastShrink = g, g
	mt := m.shrinkMeeting(g, s.Exclude)
	mt.open()
	e.seat(mt, g)
	return nil
}

// hearWithdraw fails the ghost's Shrink. If that has succeeded here, the ghost is missing from its result.
func (e *Engine) hearWithdraw(m *Member, f *diagnose.Finding) {
	g := m.ghost.lastShrink
	if g == nil {
		return
	}
	if c := g.meeting.comm; c != nil {
		child := c.members[g.rank]
		e.hearGone(child, diagnose.Absence{Reason: "failed in the Shrink that made the communicator", Last: child.lastCall()})
	}
	g.meeting.fail(f)
	m.shrinking, m.ghost.lastShrink = nil, nil
}

// shrunkID returns the ID of the communicator that a Shrink's meeting makes.
func (mt *meeting) shrunkID() uint64 {
	var numbers []int
	for _, m := range mt.expected {
		numbers = append(numbers, m.rank, m.shrinks)
	}
	return mt.expected[0].comm.childID("shrink", numbers...)
}

// dismissGhosts does for ghosts what Shrink's return does for other survivors.
func (mt *meeting) dismissGhosts() {
	for _, m := range mt.expected {
		if m.isGhost() {
			m.shrinking = nil
		}
	}
}
