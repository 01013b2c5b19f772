package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/internal/schedule"
)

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
	kind, ids := backend.Init, joins[0].IDs
	if joins[0].Grow {
		kind = backend.Grow
	}
	guests := make([]*guest, len(joins))
	for i, j := range joins {
		guests[i] = newGuest(kind, seat{device: j.Device.(*Handle).device, config: j.Config}, j.Rank, j.Size, j.Site)
	}
	e.mu.Lock()
	mt, f := e.meetingFor(ids, guests[0])
	if f != nil {
		e.unlock()
		return nil, f.For(&guests[0].call)
	}
	e.arrive(ctx, mt, guests...)
	return e.await(ctx, mt, guests...)
}

// meetingFor returns the meeting at which g may join by some IDs.
func (e *Engine) meetingFor(ids []backend.ID, g *guest) (*meeting, *diagnose.Finding) {
	if g.size > schedule.MaxRanks {
		return nil, tooManyRanks(g.size)
	}
	serials := make([]uint64, len(ids))
	for i, id := range ids {
		switch mt, f := e.meetingOf(id); {
		case f != nil:
			return nil, f
		case mt.present == 0 && g.call.Kind == backend.Grow:
			return nil, refusal(backend.ErrInvalidArgument, "the ID is from NewID, and Join needs one from NewGrowID")
		case mt.present > 0 && g.call.Kind != backend.Grow:
			return nil, refusal(backend.ErrInvalidArgument, "the ID is from NewGrowID, so it is for Join")
		case g.rank < mt.present:
			return nil, refusal(backend.ErrInvalidArgument, "rank %d is taken: the communicator has %d ranks already", g.rank, mt.present)
		}
		serials[i] = binary.BigEndian.Uint64(id[len(e.idPrefix):])
	}
	if len(slices.Compact(slices.Sorted(slices.Values(serials)))) < len(ids) {
		return nil, refusal(backend.ErrInvalidArgument, "an ID appears twice in the list")
	}
	if len(ids) == 1 {
		mt := e.meetings[ids[0]]
		mt.site = g.call.Site
		return mt, nil
	}
	list, _ := binary.Append(nil, binary.BigEndian, serials) // it fails only for other types
	g.call.Fields[1].Value = fmt.Sprintf("%d with checksum %08x", len(ids), crc32.ChecksumIEEE(list))
	return e.mergeMeetings(ids, g), nil
}

// mergeMeetings makes several IDs lead to one meeting, so that ranks whose lists have any
// ID in common meet, and disagree if the lists differ.
func (e *Engine) mergeMeetings(ids []backend.ID, g *guest) *meeting {
	var begun []*meeting
	for _, id := range ids {
		if mt := e.meetings[id]; mt.over != nil && !slices.Contains(begun, mt) {
			begun = append(begun, mt)
		}
	}
	if len(begun) == 0 {
		mt, ids := e.meetings[ids[0]], slices.Clone(ids)
		mt.closed = func() {
			for _, id := range ids {
				delete(e.meetings, id)
			}
		}
		begun = append(begun, mt)
	} else if len(begun) > 1 && slices.ContainsFunc(begun, func(mt *meeting) bool { return mt.failure == nil }) {
		f := disagreement(g, begun...)
		for _, mt := range begun {
			mt.fail(f)
		}
	}
	for _, id := range ids {
		e.meetings[id] = begun[0]
	}
	return begun[0]
}
