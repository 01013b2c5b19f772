package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/wire"
	"github.com/goccl/goccl/internal/callkind"
	"github.com/goccl/goccl/internal/ranklist"
	"github.com/goccl/goccl/internal/schedule"
)

// Shrink implements backend.Resizer. It takes no turn in any queue, since it must work
// when the communicator does not.
func (m *Member) Shrink(ctx context.Context, req backend.ShrinkRequest) (backend.Conn, error) {
	e := m.engine
	e.mu.Lock()
	if err := m.shrinkRefusal(&req); err != nil {
		e.unlock()
		return nil, err
	}
	if m.failureKnown = m.absence != nil; req.Abort {
		e.stop(m, "Shrink", "is shrinking the communicator to leave out "+ranklist.Format(req.Exclude), req.Exclude)
		m.unlockAndQuiesce()
		e.mu.Lock()
	}
	g := m.shrinkGuest(&req)
	if m.shrinking = g; m.comm.span != nil {
		m.tellShrink(&req)
	}
	mt := m.shrinkMeeting(g, req.Exclude)
	e.arrive(ctx, mt, g)

	// The guest counts as a sleeper, so that a survivor that waits for it elsewhere is told.
	m.device.attending = g
	e.parked++
	e.suspect(m.device)
	conns, err := e.await(ctx, mt, g)
	e.mu.Lock()
	defer e.unlock()
	m.shrinking = nil
	if e.parked--; m.device.attending == g {
		m.device.attending = nil
	}
	if err != nil {
		if m.comm.span != nil {
			e.tell(&wire.Withdraw{About: m.about(), Finding: *mt.failure}, m.comm.span.peers...)
		}
		return nil, g.ownFailure(ctx, err, m.gone)
	}
	return conns[0], nil
}

func (m *Member) shrinkRefusal(req *backend.ShrinkRequest) error {
	switch {
	case m.gone != nil, m.suspended && m.absence == nil:
		return m.refusal(callkind.Shrink, req.Site)
	case !req.Abort && m.absence == nil && !m.chain.clock.Observed():
		err := m.misuse(backend.ErrInvalidUsage, callkind.Shrink, req.Site, "the communicator has queued work that nothing has waited for")
		err.Hint = "Sync its streams first, or stop the work with ShrinkAbort"
		return err
	}
	return nil
}

func (m *Member) shrinkGuest(req *backend.ShrinkRequest) *guest {
	share, mode := m.config.ShrinkShare, "ShrinkIdle"
	if req.Abort {
		mode = "ShrinkAbort"
	}
	if m.absence != nil {
		share = nil
	}
	m.shrinks++
	below, _ := slices.BinarySearch(req.Exclude, m.rank)
	g := &guest{seat: m.childSeat(req.Config, share), parent: m, rank: m.rank - below, size: m.Size() - len(req.Exclude)}
	excluded := ranklist.Format(req.Exclude)
	if strings.HasSuffix(excluded, "more") { // folded, so two lists could read alike
		excluded += fmt.Sprintf(" (checksum %08x)", crc32.ChecksumIEEE(fmt.Append(nil, req.Exclude)))
	}
	g.call = *m.describe(callkind.Shrink, req.Site)
	g.call.Fields = []diagnose.Field{{Name: "exclusion", Value: "of " + excluded}, {Name: "mode", Value: mode}}
	return g
}

// shrinkMeeting returns the meeting of the survivors that g names, which may have failed.
// Meetings with no survivor in common are independent.
func (m *Member) shrinkMeeting(g *guest, exclude []int) *meeting {
	c := m.comm
	missed := m.missedShrink
	m.missedShrink = nil
	for _, open := range c.shrinks {
		if open.exclusion == g.call.Fields[0] {
			return open
		}
	}
	if missed != nil && (missed.exclusion == g.call.Fields[0] || missed.failure.Is(backend.ErrMismatch)) {
		return missed
	}

	mt := &meeting{exclusion: g.call.Fields[0], name: func() string { return c.childName("shrink") }}
	forget := func() { c.shrinks = slices.DeleteFunc(c.shrinks, func(o *meeting) bool { return o == mt }) }
	mt.closed = func() {
		forget()
		mt.dismissGhosts()
	}
	mt.failed = func() {
		forget()
		for _, survivor := range mt.expected {
			if g := survivor.shrinking; g == nil || g.meeting != nil && g.meeting.failure != nil && g.meeting.failure != mt.failure {
				survivor.missedShrink = mt
			}
		}
	}
	for _, survivor := range c.members {
		if _, excluded := slices.BinarySearch(exclude, survivor.rank); !excluded {
			mt.expected = append(mt.expected, survivor)
		}
	}
	if at := slices.IndexFunc(mt.expected, func(survivor *Member) bool { return survivor.gone != nil }); at >= 0 {
		mt.fail(diagnose.Lost(&g.call, mt.expected[at].gone))
		return mt
	}
	rivals := slices.DeleteFunc(slices.Clone(c.shrinks), func(open *meeting) bool {
		return !open.expects(m) && !slices.ContainsFunc(mt.expected, open.seats)
	})
	if len(rivals) == 0 {
		c.shrinks = append(c.shrinks, mt)
		return mt
	}
	f := disagreement(g, rivals...)
	mt.fail(f)
	for _, rival := range rivals {
		rival.fail(f)
	}
	return mt
}

func (mt *meeting) place(m *Member) (rank int, expected bool) {
	return slices.BinarySearchFunc(mt.expected, m.rank, func(o *Member, rank int) int { return o.rank - rank })
}

func (mt *meeting) expects(m *Member) bool {
	_, expected := mt.place(m)
	return expected
}

func (mt *meeting) seats(m *Member) bool {
	rank, expected := mt.place(m)
	return expected && mt.guests[rank] != nil
}

// leaveMeetings fails the Shrinks that need a member which is gone. A ghost that has arrived may
// have finished already; if not, its process says so.
func (m *Member) leaveMeetings() {
	for _, mt := range slices.Clone(m.comm.shrinks) {
		if mt.expects(m) && (m.isLocal() || !mt.seats(m)) {
			mt.fail(diagnose.Lost(&mt.first.call, m.gone))
		}
	}
}

// leaveGrowth fails the present and the next Grow, which need a member that is absent.
func (m *Member) leaveGrowth() {
	for _, mt := range []*meeting{m.growing, m.comm.growth} {
		if mt != nil && mt.comm == nil && mt.failure == nil {
			mt.fail(diagnose.Lost(m.describe(callkind.Grow, mt.site), m.absence))
		}
	}
}

// NewGrowID implements backend.Resizer.
func (m *Member) NewGrowID() (backend.ID, error) {
	e, c := m.engine, m.comm
	e.mu.Lock()
	defer e.unlock()
	if err := m.refusal(callkind.Grow, backend.Site{}); err != nil {
		return backend.ID{}, err
	}
	if c.growth != nil {
		return backend.ID{}, m.refuse(backend.ErrInvalidUsage, "NewGrowID", "the next Grow has its ID already; one rank makes one for each Grow")
	}
	id, mt, err := e.newMeeting(true)
	if err != nil {
		return backend.ID{}, m.refuse(backend.ErrInvalidUsage, "NewGrowID", err.Error())
	}
	mt.present, mt.name, c.growth = len(c.members), func() string { return c.childName("grow") }, mt
	return id, nil
}

// Grow implements backend.Resizer. The present ranks agree in a collective, and then
// meet the newcomers.
func (m *Member) Grow(ctx context.Context, req backend.GrowRequest) (backend.Conn, error) {
	g := newGuest(callkind.Grow, m.childSeat(req.Config, nil), m.rank, req.Size, req.Site)
	g.parent, g.call.Comm = m, m.comm.name
	if req.Size > schedule.MaxRanks {
		return nil, tooManyRanks(req.Size).For(&g.call)
	}
	if err := m.call(ctx, callkind.Grow, req.Site, &control{guest: g, fields: g.call.Fields}); err != nil {
		return nil, err
	}
	m.engine.mu.Lock()
	conns, err := m.engine.await(ctx, g.meeting, g)
	m.engine.mu.Lock()
	defer m.engine.unlock()
	m.growing = nil
	if err != nil {
		return nil, g.ownFailure(ctx, err, m.absence)
	}
	return conns[0], nil
}

// ownFailure returns the error of a guest whose meeting failed. If its own rank ended
// the wait from another goroutine, as left says, it has lost no peer.
func (g *guest) ownFailure(ctx context.Context, err error, left *diagnose.Absence) error {
	if left == nil || left.Root != nil || !errors.Is(err, backend.ErrRemote) {
		return err
	}
	return withContext(ctx, diagnose.Stopped(&g.call, left.Reason).For(&g.call))
}

func (e *Engine) seatPresentRanks(c *comm, calls []*match.Call[*op]) *diagnose.Finding {
	mt, f := e.growthOf(c, calls)
	if f != nil {
		return f
	}
	mt.open()
	for _, call := range calls {
		// A ghost's process seats it. Only the ID's maker can tell whether one that leaves was still needed.
		m := call.Owner.member
		if m.isLocal() || mt.visit == nil {
			m.growing, mt.site = mt, call.Owner.task.site
		}
		if m.isLocal() {
			e.seat(mt, call.Owner.control.guest)
		}
	}
	return nil
}

// growthOf takes the meeting of a Grow, whose ID some process has made.
func (e *Engine) growthOf(c *comm, calls []*match.Call[*op]) (*meeting, *diagnose.Finding) {
	own, ids := c.growth, make(map[backend.ID]bool)
	if c.growth = nil; own != nil {
		ids[own.ids[0]] = true
	}
	for _, call := range calls {
		if id := call.Owner.control.growID; id != nil {
			ids[*id] = true
		}
	}
	if len(ids) != 1 {
		f := refusal(backend.ErrInvalidUsage, "no rank of %q has called NewGrowID, so no newcomer can join", c.name)
		f.Hint = "one rank calls NewGrowID before its Grow, and hands the ID to the newcomers"
		if len(ids) > 1 {
			f.Detail = fmt.Sprintf("ranks of %q in %d processes have called NewGrowID", c.name, len(ids))
		}
		if own != nil {
			own.fail(f)
		}
		return nil, f
	}
	if own != nil {
		return own, nil
	}
	return e.visit(slices.Collect(maps.Keys(ids))[0])
}
