package engine

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/express"
	"github.com/goccl/goccl/backend/sim/internal/fused"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/plan"
	"github.com/goccl/goccl/backend/sim/internal/remote"
	"github.com/goccl/goccl/internal/callkind"
	"github.com/goccl/goccl/internal/schedule"
)

// comm is a communicator.
type comm struct {
	name     string
	members  []*Member
	table    *match.Table[*op]
	layout   *plan.Layout
	scratch  fused.Scratch
	sharing  plan.Sharing
	children int // rounds of making them; it names them

	express        *express.Meeting // nil until a call could use it
	expressCounted int              // of its rounds
	leftExpress    bool

	oneSidedUsers int     // members that have issued a one-sided call
	gated         []*op   // wait for the rest of them
	neverOneSided *Member // left without issuing one

	growth  *meeting   // of the next Grow, from its ID until the present ranks arrive
	shrinks []*meeting // in progress
	// recovery has the same ranks, and serves Split after Revoke.
	recovery *comm

	span *span // nil if all its ranks are in this process
}

// Member is a backend.Conn.
type Member struct {
	engine *Engine
	comm   *comm
	rank   int
	device *device
	place  int // its device's number, in errors
	ghost  *ghost
	config backend.Config
	chain  *queue // its launch order
	last   finishedCall
	issued int // collectives; it numbers them before their turn

	absence       *diagnose.Absence // set when it is revoked or leaves
	err           *backend.Error    // what revoked it
	evicted       bool              // the table and its queued ops know of the absence
	stopped       bool              // the absence is its own doing
	failureKnown  bool              // its user has had an error from it, or gave it up
	revokedByUser bool
	gone          *diagnose.Absence // set when it is closed or its device has died, and cannot Shrink

	suspended    bool
	usesOneSided bool
	shrinking    *guest   // while it is in Shrink
	growing      *meeting // of its latest Grow
	missedShrink *meeting // failed before it arrived
	shrinks      int      // that it has called

	// Where there are ghosts: the calls that it has told each process of, and its windows by number.
	told     map[*remote.Peer]int
	windows  map[int]*Window
	enqueues bool // it has made a call that nobody waited for

	pass    *expressPass
	resting atomic.Pointer[expressPass] // pass, while the member rests

	running int           // its ops in jobs
	quiet   chan struct{} // closed when running drops to 0
}

type finishedCall struct {
	header match.Header
	seq    int
	site   backend.Site
	by     *express.Meeting // has the header and the site, if it ran the call
}

// seat is one rank of a communicator that is about to be made.
type seat struct {
	device *device
	config backend.Config
	place  int
	sharer *Member // a parent whose launch order it shares, or nil
}

// newComm makes a communicator. It takes the name from rank 0's config, if that has one.
// Other processes know it by id.
func (e *Engine) newComm(name string, seats []seat, id uint64) *comm {
	c := &comm{name: name, members: make([]*Member, len(seats)), table: match.NewTable[*op](len(seats))}
	if given := seats[0].config.CommName; given != "" {
		c.name = given
	}
	fewest, most := schedule.MaxChannels, schedule.MaxChannels
	for rank, s := range seats {
		m := &Member{engine: e, comm: c, rank: rank, device: s.device, place: s.place, config: s.config, chain: new(queue)}
		if s.sharer != nil {
			m.chain = s.sharer.chain
		}
		if c.members[rank] = m; s.device.process != nil {
			m.ghost = new(ghost)
		} else {
			s.device.members = append(s.device.members, m)
		}
		fewest, most = min(fewest, valueOr(s.config.MinCTAs, 1)), min(most, valueOr(s.config.MaxCTAs, most))
	}
	c.layout = e.settings.Planner.Layout(len(seats), fewest, most)
	e.spanProcesses(c, id)
	e.logNewComm(c)
	return c
}

func valueOr[T any](set *T, fallback T) T {
	if set == nil {
		return fallback
	}
	return *set
}

// Rank implements backend.Conn.
func (m *Member) Rank() int { return m.rank }

// Size implements backend.Conn.
func (m *Member) Size() int { return len(m.comm.members) }

// Err implements backend.Conn.
func (m *Member) Err() error {
	e := m.engine
	e.lockAndPoll()
	defer e.unlock()
	if m.err == nil {
		return nil
	}
	m.failureKnown = true
	return m.err
}

// Close implements backend.Conn.
func (m *Member) Close(how backend.Departure) error {
	e := m.engine
	e.mu.Lock()
	if how.Abort {
		e.stopSharers(m, how.Reason)
	}
	e.depart(m, how)
	if m.unlockAndQuiesce(); m.comm.span != nil {
		m.seeOff()
	}
	return nil
}

// depart takes a member out for good.
func (e *Engine) depart(m *Member, how backend.Departure) {
	if m.gone != nil {
		return
	}
	if how.Abort {
		e.stop(m, "Abort", how.Reason, nil)
	} else if m.absence == nil {
		m.stopped = true
		e.revoke(m, nil, diagnose.Absence{Reason: how.Reason, Clean: true})
	}
	m.gone = &diagnose.Absence{Rank: m.rank, Reason: how.Reason, Last: m.lastCall()}
	m.device.members = slices.DeleteFunc(m.device.members, func(o *Member) bool { return o == m })
	m.leaveMeetings()
	if r := m.comm.recovery; r != nil {
		e.depart(r.members[m.rank], how)
	}
	if m.comm.span != nil {
		m.tellGone()
	}
}

// unlockAndQuiesce returns when no job is inside the member's buffers. Jobs have all
// their ranks, or else stop when a member leaves, so this waits for no peer.
func (m *Member) unlockAndQuiesce() {
	if m.running > 0 && m.quiet == nil {
		m.quiet = make(chan struct{})
	}
	quiet := m.quiet
	m.engine.unlock()
	if quiet != nil {
		<-quiet
	}
}

func (m *Member) jobEnded() {
	if m.running--; m.running == 0 && m.quiet != nil {
		close(m.quiet)
		m.quiet = nil
	}
}

// refusal returns why the member can make no call, or nil.
func (m *Member) refusal(kind backend.Kind, site backend.Site) error {
	return m.refusalFor(kind, 0, site)
}

// refusalFor is refusal for a call that may have a peer.
func (m *Member) refusalFor(kind backend.Kind, peer int, site backend.Site) error {
	switch {
	case m.absence == nil && m.suspended && kind != callkind.Resume && kind != callkind.Finalize:
		return m.misuse(backend.ErrInvalidUsage, kind, site, "the communicator is suspended")
	case m.absence == nil:
		return nil
	case m.revokedByUser:
		err := m.misuse(backend.ErrInvalidUsage, kind, site, "the communicator was revoked; it can only be split, shrunk or closed")
		if m.err != nil {
			err.Cause = m.err
		}
		return err
	case m.err == nil:
		return m.misuse(backend.ErrInvalidUsage, kind, site, "the communicator is closed")
	}
	m.failureKnown = true
	call := m.describe(kind, site)
	call.Peer = peer
	return diagnose.Revoked(m.err).For(call)
}

func (m *Member) describe(kind backend.Kind, site backend.Site) *diagnose.Call {
	return &diagnose.Call{Header: match.Header{Kind: kind}, Comm: m.comm.name, Rank: m.rank, Site: site}
}

func (m *Member) misuse(class error, kind backend.Kind, site backend.Site, detail string) *backend.Error {
	f := diagnose.Finding{Error: backend.Error{Class: class, Detail: detail}}
	return f.For(m.describe(kind, site))
}

// refuse is misuse for a method that has no Kind.
func (m *Member) refuse(class error, call, detail string) error {
	return &backend.Error{Class: class, Call: call, Rank: m.rank, Comm: m.comm.name, Detail: detail}
}

func (m *Member) lastCall() diagnose.Call {
	if m.comm.countExpress(); m.last.by != nil {
		last := m.last.by.Last(m.rank)
		m.last.header, m.last.site = last.Header, last.Site
	}
	return diagnose.Call{Header: m.last.header, Comm: m.comm.name, Rank: m.rank, Seq: m.last.seq, Site: m.last.site}
}

// childName names the next communicators made from c.
func (c *comm) childName(how string) string {
	c.children++
	return fmt.Sprintf("%s/%s%d", c.name, how, c.children)
}
