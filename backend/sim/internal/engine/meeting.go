package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/internal/ranklist"
	"github.com/goccl/goccl/internal/schedule"
)

// meeting gathers the ranks of a communicator that does not exist yet. The size is
// one of the things that they may disagree on, so it fails at the first difference.
type meeting struct {
	guests  map[int]*guest // by new rank
	devices map[*device]*guest
	first   *guest
	name    func() string
	closed  func() // called when it succeeds

	over    chan struct{}
	comm    *comm
	failure *diagnose.Finding
}

// guest is one rank at a meeting.
type guest struct {
	seat
	rank, size int
	call       diagnose.Call // with the fields to agree on
}

// NewID implements backend.Backend.
func (e *Engine) NewID() backend.ID {
	e.mu.Lock()
	defer e.unlock()
	id, mt := e.newMeeting()
	mt.name = func() string {
		d := mt.guests[0].device
		d.comms++
		return "comm" + strconv.Itoa(d.comms)
	}
	return id
}

// newMeeting returns a meeting that can be found by its ID until it succeeds.
func (e *Engine) newMeeting() (backend.ID, *meeting) {
	if e.idsIssued == 0 {
		_, _ = rand.Read(e.idPrefix[:]) // it never fails
	}
	e.idsIssued++
	var id backend.ID
	binary.BigEndian.PutUint64(id[copy(id[:], e.idPrefix[:]):], e.idsIssued)
	mt := &meeting{closed: func() { delete(e.meetings, id) }}
	e.meetings[id] = mt
	return id, mt
}

// meetingOf returns the meeting of an ID, or says what is wrong with the ID.
func (e *Engine) meetingOf(id backend.ID) (*meeting, *diagnose.Finding) {
	switch mt := e.meetings[id]; {
	case mt != nil:
		return mt, nil
	case e.idsIssued > 0 && bytes.HasPrefix(id[:], e.idPrefix[:]):
		return nil, refusal(backend.ErrInvalidUsage, "the ID has made its communicator already; each needs a new one")
	}
	return nil, refusal(backend.ErrInvalidArgument, "the ID was not made by this backend")
}

func refusal(class error, format string, args ...any) *diagnose.Finding {
	return &diagnose.Finding{Error: backend.Error{Class: class, Detail: fmt.Sprintf(format, args...)}}
}

// Connect implements backend.Backend.
func (e *Engine) Connect(ctx context.Context, joins []backend.Join) ([]backend.Conn, error) {
	guests := make([]*guest, len(joins))
	for i, j := range joins {
		guests[i] = newGuest(backend.Init, seat{device: j.Device.(*Handle).device, config: j.Config}, j.Rank, j.Size, j.Site)
	}
	e.mu.Lock()
	mt, f := e.meetingOf(joins[0].ID)
	if f != nil {
		e.unlock()
		return nil, f.For(&guests[0].call)
	}
	return e.attend(ctx, mt, guests...)
}

func newGuest(kind backend.Kind, s seat, rank, size int, site backend.Site) *guest {
	call := diagnose.Call{Header: match.Header{Kind: kind}, Rank: rank, Site: site}
	call.Fields = []diagnose.Field{{Name: "size", Value: strconv.Itoa(size)}}
	return &guest{seat: s, rank: rank, size: size, call: call}
}

// attend brings guests to a meeting, unlocks, and returns their connections when it is over.
func (e *Engine) attend(ctx context.Context, mt *meeting, guests ...*guest) ([]backend.Conn, error) {
	if size := guests[0].size; size > schedule.MaxRanks {
		e.unlock()
		return nil, refusal(backend.ErrInvalidArgument, "size is %d, and the simulator's limit is %d", size, schedule.MaxRanks).For(&guests[0].call)
	}
	mt.open()
	if ctx.Err() != nil {
		mt.fail(diagnose.MeetingExpired(&guests[0].call, ctx.Err(), nil))
	}
	for _, g := range guests {
		if mt.failure == nil {
			e.seat(mt, g)
		}
	}
	e.unlock()

	select {
	case <-mt.over:
	case <-ctx.Done():
		e.mu.Lock()
		mt.fail(diagnose.MeetingExpired(&guests[0].call, ctx.Err(), mt.missing()))
		e.unlock()
	}
	if mt.failure != nil {
		return nil, withContext(ctx, diagnose.MeetingFailed(mt.failure, &guests[0].call))
	}
	conns := make([]backend.Conn, len(guests))
	for i, g := range guests {
		conns[i] = mt.comm.members[g.rank]
	}
	return conns, nil
}

func (mt *meeting) open() {
	if mt.over == nil {
		mt.over, mt.guests, mt.devices = make(chan struct{}), make(map[int]*guest), make(map[*device]*guest)
	}
}

func (e *Engine) seat(mt *meeting, g *guest) {
	if mt.first == nil {
		mt.first = g
	}
	if f := mt.objection(g); f != nil {
		mt.fail(f)
		return
	}
	mt.guests[g.rank], mt.devices[g.device] = g, g
	if len(mt.guests) < g.size {
		return
	}
	seats := make([]seat, g.size)
	for rank := range seats {
		seats[rank] = mt.guests[rank].seat
	}
	mt.comm = e.newComm(mt.name(), seats)
	mt.closed()
	close(mt.over)
}

// objection returns why g cannot sit with the guests so far, or nil.
func (mt *meeting) objection(g *guest) *diagnose.Finding {
	if g.call.Kind != mt.first.call.Kind || !slices.Equal(g.call.Fields, mt.first.call.Fields) {
		calls := []diagnose.Call{g.call}
		for other := range maps.Values(mt.guests) {
			calls = append(calls, other.call)
		}
		slices.SortStableFunc(calls, func(a, b diagnose.Call) int { return a.Rank - b.Rank })
		return diagnose.Mismatch(calls)
	}
	if twin := mt.guests[g.rank]; twin != nil {
		f := refusal(backend.ErrMismatch, "two callers are rank %d, at %v on device %d and at %v on device %d",
			g.rank, twin.call.Site, twin.device.info.Ordinal, g.call.Site, g.device.info.Ordinal)
		f.Ranks, f.Hint = []int{g.rank}, "each rank from 0 to size-1 must be taken once"
		return f
	}
	if neighbour := mt.devices[g.device]; neighbour != nil {
		ranks := []int{min(g.rank, neighbour.rank), max(g.rank, neighbour.rank)}
		f := refusal(backend.ErrInvalidUsage, "%s share device %d", ranklist.Format(ranks), g.device.info.Ordinal)
		f.Ranks, f.Hint = ranks, "each rank of a communicator needs a device of its own"
		return f
	}
	return nil
}

// fail ends the meeting, unless it is over. Latecomers get the same finding.
func (mt *meeting) fail(f *diagnose.Finding) {
	if mt.comm == nil && mt.failure == nil {
		mt.open()
		mt.failure, mt.guests, mt.devices, mt.first = f, nil, nil, nil
		close(mt.over)
	}
}

func (mt *meeting) missing() []int {
	var ranks []int
	for rank := 0; mt.first != nil && rank < mt.first.size; rank++ {
		if mt.guests[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
