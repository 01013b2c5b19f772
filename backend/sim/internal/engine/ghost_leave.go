package engine

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/wire"
)

// A rank may finish a collective and leave while a third rank's announcement is still on
// its way here. So a ghost stays for the collectives that its process had decided.

// lastCallGrace is how long a ghost stays for a collective when its process is lost,
// since nothing then says whether it had finished that.
const lastCallGrace = 500 * time.Millisecond

func (m *Member) tellLeave() {
	if m.device.links == m.comm.span.links {
		m.device.links = nil
	}
	m.engine.tell(&wire.Leave{About: m.about(), Absence: *m.absence, Decided: m.comm.table.Decided()}, m.comm.span.peers...)
}

func (m *Member) tellGone() {
	n := m.comm.span.network
	m.engine.tell(&wire.Gone{About: m.about(), Absence: *m.gone}, m.comm.span.peers...)
	m.comm.span.memberGone()
	if n.open--; n.open == 0 {
		m.engine.deserted = append(m.engine.deserted, n)
	}
}

func (s *span) memberGone() {
	if s.open--; s.open == 0 {
		delete(s.network.comms, s.id)
		s.links.Close()
	}
}

func (e *Engine) hearLeave(m *Member, why diagnose.Absence, decided int) {
	g := m.ghost
	if m.absence != nil || g.leaving != nil {
		return
	}
	why.Rank, g.leaving, g.decided = m.rank, &why, decided
	e.leaving = append(e.leaving, m)
}

// undoSplit takes a ghost out of the communicator of its latest Split, if its process never made that.
func (e *Engine) undoSplit(g *ghost, left *wire.Leave) {
	if g.child != nil && g.childSeq > left.Decided {
		e.hearGone(g.child, diagnose.Absence{Reason: left.Absence.Reason + ", before its Split had ended", Last: g.child.lastCall()})
	}
}

// dismissGhost revokes one ghost that need stay no longer, and reports whether there was one.
func (e *Engine) dismissGhost() bool {
	at := slices.IndexFunc(e.leaving, func(m *Member) bool {
		call := m.comm.table.Oldest(m.rank)
		return call == nil || call.Seq > m.ghost.decided
	})
	if at < 0 {
		return false
	}
	m := e.leaving[at]
	e.leaving = slices.Delete(e.leaving, at, at+1)
	m.absence, m.ghost.leaving = m.ghost.leaving, nil
	e.shareDeadlock(m)
	e.revoked = append(e.revoked, m)
	m.comm.span.links.Leave(m.rank)
	e.logDeparture(m)
	return true
}

// shareDeadlock fails the ops that wait together with a ghost which a deadlock has revoked.
// They wait for the same ranks, so the same cycle blocks them.
func (e *Engine) shareDeadlock(m *Member) {
	var cause *backend.Error
	call := m.comm.table.Oldest(m.rank)
	if call != nil && m.absence.Root == nil && errors.As(m.absence.Cause, &cause) && cause.Is(backend.ErrDeadlock) {
		for _, other := range call.Round().Calls {
			if other != nil && other.Owner.member.isLocal() {
				e.fail(other.Owner, &diagnose.Finding{Error: *cause, Reason: m.absence.Reason}, nil)
			}
		}
	}
}

// hearGone is depart for a ghost.
func (e *Engine) hearGone(m *Member, why diagnose.Absence) {
	if m.gone != nil || m.comm.span == nil {
		return
	}
	why.Rank, m.gone = m.rank, &why
	e.hearLeave(m, why, 0)
	m.leaveMeetings()
	if r := m.comm.recovery; r != nil {
		e.hearGone(r.members[m.rank], why)
	}
	m.comm.span.memberGone()
}

// buryLost takes the ghosts of lost processes out of c.
func (n *network) buryLost(c *comm) {
	e := n.engine
	for _, m := range c.members {
		fate, lost := n.fates[m.device.process]
		if !lost || m.gone != nil {
			continue
		}
		why := diagnose.Absence{Reason: fate, Last: m.lastCall()}
		if m.absence == nil && m.ghost.leaving == nil && c.table.Oldest(m.rank) != nil {
			e.hearLeave(m, why, math.MaxInt)
			time.AfterFunc(lastCallGrace, func() {
				e.mu.Lock()
				defer e.unlock()
				m.ghost.decided = 0
			})
		}
		e.hearGone(m, why)
	}
}
