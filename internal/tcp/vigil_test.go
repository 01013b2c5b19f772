//go:build linux

package tcp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// insist polls until done, whatever the load on the machine.
func insist(t *testing.T, v *Vigil, done func() bool) {
	for ctx := bounded(t); !done(); v.Until(done) {
		require.NoError(t, ctx.Err())
		truceEnds.Store(0)
	}
}

func TestAVigilReadsAndHandsBack(t *testing.T) {
	a, b := newPair(t)
	ctx, v, link := bounded(t), &Vigil{Conns: []*Conn{b.conn}}, b.conn.Link(Key{})
	for _, size := range []int{1, 100_000, MaxMessage} {
		sent, got := noise(uint64(size), size), make([]byte, size)
		link.Post(got)
		b.conn.poll() // so that nothing wakes readLoop
		require.NoError(t, a.conn.Link(Key{}).Send(ctx, sent))
		insist(t, v, link.CanRecv)
		_, err := link.Recv(ctx, got)
		require.NoError(t, err)
		require.Equal(t, sent, got)
	}
	v.End()

	b.conn.poll()
	require.NoError(t, a.conn.tell([]byte("came while nobody polled")))
	b.conn.rest()
	require.Equal(t, "came while nobody polled", receive(t, b.messages))
}

func TestAGoodbyeThatAVigilReadsEndsTheConnection(t *testing.T) {
	b, socket := newPuppet(t, Config{})
	b.conn.poll()
	write(t, socket, frame(frameGoodbye, Key{}, []byte("done")))
	v := &Vigil{Conns: []*Conn{b.conn}}
	insist(t, v, func() bool { return b.conn.Err() != nil })
	v.End()
	require.Equal(t, &GoodbyeError{"done"}, receive(t, b.ends))
}
