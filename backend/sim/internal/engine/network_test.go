package engine

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/plan"
	"github.com/goccl/goccl/backend/sim/internal/wire"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/callkind"
)

// twoProcesses returns both ranks of a communicator between two engines.
func twoProcesses(t *testing.T) (members [2]*Member, stream backend.Stream) {
	settings := Settings{Planner: plan.Planner{Channels: 1, Derive: true}}
	engines := []*Engine{New(settings), New(settings)}
	id, err := engines[0].NewID(true)
	require.NoError(t, err)
	var joining sync.WaitGroup
	for rank, e := range engines {
		d := e.OpenDevice(backend.DeviceRequest{})
		if rank == 0 {
			stream, _ = d.NewStream(backend.StreamRequest{})
		}
		joining.Go(func() {
			if conns, err := e.Connect(t.Context(), []backend.Join{{Device: d, IDs: []backend.ID{id}, Rank: rank, Size: 2}}); err == nil {
				members[rank] = conns[0].(*Member)
			}
		})
	}
	joining.Wait()
	for _, m := range members {
		require.NotNil(t, m)
		t.Cleanup(func() { _ = m.Close(backend.Departure{Abort: true}) })
	}
	return members, stream
}

var oneSum = match.Header{Kind: backend.AllReduce, Type: dtype.Int8, Op: dtype.Sum, Count: 1}

func reduceOne(ctx context.Context, m *Member, s backend.Stream) error {
	x := backend.Buffer{Host: []byte{1}, Size: 1}
	call := backend.Call{Kind: oneSum.Kind, Type: oneSum.Type, Op: oneSum.Op, Count: 1, Conn: m, Stream: s, Send: x, Recv: x}
	return m.engine.Launch(ctx, &backend.Launch{Wait: true, Calls: []backend.Call{call}})
}

var nonsense = map[string]wire.MemberMessage{
	"about rank 2 of 2":            &wire.Signal{About: wire.About{Rank: 2}},
	"which is not in its process":  &wire.Signal{},
	"which is not in this process": &wire.Put{About: wire.About{Rank: 1}, To: 1},
	"0 bytes of input, want 1":     &wire.Announce{About: wire.About{Rank: 1}, Header: oneSum},
	"Split with no arguments":      &wire.Announce{About: wire.About{Rank: 1}, Header: match.Header{Kind: callkind.Split}},
	"a size for each rank":         &wire.Announce{About: wire.About{Rank: 1}, Header: match.Header{Kind: backend.AllToAllV}},
	"that excludes [1]":            &wire.Shrink{About: wire.About{Rank: 1}, Exclude: []int{1}},
}

func TestAPeerThatTalksNonsenseIsLost(t *testing.T) {
	for want, message := range nonsense {
		members, stream := twoProcesses(t)
		liar := members[1]
		message.Subject().Comm = liar.comm.span.id
		liar.engine.mu.Lock()
		liar.engine.tell(message, liar.comm.span.peers...)
		liar.engine.unlock()
		err := reduceOne(t.Context(), members[0], stream)
		require.ErrorIs(t, err, backend.ErrRemote)
		require.ErrorContains(t, err, want)
	}
}

// No two messages of a peer make a rank panic, or outwait its context.
func FuzzReceive(f *testing.F) {
	about := wire.About{Rank: 1}
	waiting := wire.Edge{}
	valid := []wire.Message{
		&wire.Announce{About: about, Header: oneSum, Input: []byte{2}},
		&wire.Announce{About: about, Header: match.Header{Kind: callkind.Grow}, Control: &wire.Control{Fields: make([]diagnose.Field, 2)}},
		&wire.Shrink{About: about, Exclude: []int{0}}, &wire.Withdraw{About: about}, &wire.Leave{About: about, Decided: 1}, &wire.Gone{About: about},
		&wire.Probe{Edge: waiting, Origin: wire.Edge{About: about}, Path: []diagnose.Wait{{For: []int{0}}}},
		&wire.Stuck{About: about, Ways: [wire.Ways]bool{true}, Heard: 1}, &wire.FirstOneSided{About: about}, &wire.Signal{About: about},
	}
	for i, m := range valid {
		f.Add(wire.Append(nil, m), wire.Append(nil, valid[(i+1)%len(valid)]))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var messages []wire.Message
		for _, frame := range [][]byte{first, second} {
			m, err := wire.Parse(frame)
			if err != nil {
				return
			}
			messages = append(messages, m)
		}
		members, stream := twoProcesses(t)
		own, s := members[0], members[0].comm.span
		ctx, cancel := context.WithCancel(t.Context())
		over := make(chan error)
		go func() { over <- reduceOne(ctx, own, stream) }()
		require.Eventually(t, func() bool {
			own.engine.mu.Lock()
			defer own.engine.mu.Unlock()
			return own.told != nil
		}, time.Minute, 100*time.Microsecond)
		for _, m := range messages {
			if m, ok := m.(wire.MemberMessage); ok {
				m.Subject().Comm = s.id
			}
			if p, ok := m.(*wire.Probe); ok {
				p.Origin.Comm, p.Heard = s.id, 1
			}
			_ = s.network.Receive(s.peers[0], m)
		}
		cancel()
		if err := <-over; err != nil {
			require.NotEmpty(t, err.Error())
		}
	})
}
