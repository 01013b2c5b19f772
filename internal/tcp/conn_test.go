package tcp

import (
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestControlMessagesKeepTheirOrder(t *testing.T) {
	a, b := newPair(t)
	const count = 1000
	for i := range count {
		send := a.conn.tell
		if i%3 == 0 {
			send = a.conn.Queue
		}
		require.NoError(t, send([]byte(strconv.Itoa(i))))
	}
	a.conn.Flush()
	for i := range count {
		require.Equal(t, strconv.Itoa(i), receive(t, b.messages))
	}
}

func TestGoodbyeFollowsAllThatWasSent(t *testing.T) {
	a, b := newPair(t)
	ctx := bounded(t)
	require.NoError(t, a.conn.Link(Key{}).Send(ctx, make([]byte, MaxMessage)))
	require.NoError(t, a.conn.Queue([]byte("last word")))
	a.Leave("done\x1b[2J")

	require.Equal(t, &GoodbyeError{"done\uFFFD[2J"}, receive(t, b.ends))
	require.Equal(t, "last word", receive(t, b.messages))
	got, err := b.conn.Link(Key{}).Borrow(ctx)
	require.NoError(t, err)
	require.Len(t, got, MaxMessage)
	_, err = b.conn.Link(Key{}).Borrow(ctx)
	require.ErrorAs(t, err, new(*GoodbyeError))
	require.ErrorAs(t, b.conn.tell(nil), new(*GoodbyeError))
	require.ErrorIs(t, receive(t, a.ends), ErrClosed)
}

func TestALostConnectionIsNoGoodbye(t *testing.T) {
	a, b := newPair(t)
	ctx, waited := bounded(t), make(chan error)
	go func() { _, err := b.conn.Link(Key{}).Borrow(ctx); waited <- err }()
	go func() {
		var err error
		for err == nil {
			err = b.conn.Link(Key{}).Send(ctx, make([]byte, MaxMessage))
		}
		waited <- err
	}()
	a.conn.Drop()
	require.ErrorIs(t, receive(t, b.ends), ErrLost)
	require.ErrorIs(t, receive(t, waited), ErrLost)
	require.ErrorIs(t, receive(t, waited), ErrLost)
}

func TestCloseDoesNotWaitForAFrozenPeer(t *testing.T) {
	t.Parallel()
	p, _ := newPuppet(t, Config{Silence: -1})
	require.False(t, p.conn.Congested())
	for range 16 { // more than the socket holds
		require.NoError(t, p.conn.tell(make([]byte, MaxMessage)))
	}
	for i := 0; !p.conn.Congested(); i++ { // the writer may have taken all of those
		require.Less(t, i, 100)
		require.NoError(t, p.conn.tell(make([]byte, MaxMessage)))
	}
	require.NoError(t, p.Close())
	require.ErrorIs(t, receive(t, p.ends), ErrClosed)
}

func TestBadFramesAreRefusedWithAReason(t *testing.T) {
	var flood []byte
	for range window/cost(0) + 1 {
		flood = append(flood, frame(frameData, Key{}, nil)...)
	}
	for _, tt := range []struct {
		name string
		sent []byte
		want string
	}{
		{"oversized data", header{kind: frameData, size: MaxMessage + 1}.appendTo(nil), "1048577 bytes is over the limit"},
		{"oversized control", header{kind: frameControl, size: -1}.appendTo(nil), "4294967295 bytes is over the limit"},
		{"unknown kind", header{kind: 99}.appendTo(nil), "unknown kind 99"},
		{"no credit", flood, "full link"},
		{"false credit", header{kind: frameCredit, size: 5}.appendTo(frame(frameData, Key{}, nil)), "credit for 5 bytes of 0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p, puppet := newPuppet(t, Config{})
			write(t, puppet, tt.sent)
			answer, err := io.ReadAll(puppet)
			require.NoError(t, err)
			require.Contains(t, string(answer), tt.want)
			require.NoError(t, puppet.Close())
			require.ErrorIs(t, receive(t, p.ends), ErrProtocol)
			requireServes(t, p.process)
		})
	}
}

func TestKeepaliveFindsAFrozenPeer(t *testing.T) {
	t.Parallel()
	began := time.Now()
	p, puppet := newPuppet(t, Config{Silence: 80 * time.Millisecond})
	write(t, puppet, frame(frameData, Key{}, make([]byte, 100))[:50])
	_, err := p.conn.Link(Key{}).Recv(bounded(t), make([]byte, 100))
	require.ErrorIs(t, err, ErrSilent)
	require.ErrorContains(t, err, "80ms")
	require.GreaterOrEqual(t, time.Since(began), 80*time.Millisecond)
}

func TestAnIdlePeerPingsAsOftenAsTheStricterEndNeeds(t *testing.T) {
	t.Parallel()
	strict, lax := newProcess(t, Config{Silence: 400 * time.Millisecond}), newProcess(t, Config{Silence: -1})
	c, err := lax.Connect(bounded(t), strict.Addr())
	require.NoError(t, err)
	time.Sleep(time.Second)
	require.NoError(t, c.Err())
}

func TestSilenceCountsOnlyWhileThisProcessListens(t *testing.T) {
	const beat = time.Second
	for _, tt := range []struct {
		name  string
		reads func(i uint64) uint64
		slept func(i uint64) time.Duration
		want  uint64 // the beat at which it expires, or 0
	}{
		{"a frozen peer", func(uint64) uint64 { return 1 }, func(uint64) time.Duration { return beat }, 9},
		{"a peer that speaks", func(i uint64) uint64 { return 2*(i/7) + 1 }, func(uint64) time.Duration { return beat }, 0},
		{"a busy handler", func(uint64) uint64 { return 2 }, func(uint64) time.Duration { return beat }, 0},
		{"slow beats count once", func(uint64) uint64 { return 1 }, func(uint64) time.Duration { return 3 * beat }, 9},
		{"stopped during beat 8", func(uint64) uint64 { return 1 }, func(i uint64) time.Duration {
			return map[bool]time.Duration{true: time.Hour, false: beat}[i == 8]
		}, 16},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w, got := silenceWatch{limit: beats * beat, beat: beat}, uint64(0)
			for i := uint64(1); i < 100 && got == 0; i++ {
				if w.expired(tt.reads(i), tt.slept(i)) {
					got = i
				}
			}
			require.Equal(t, tt.want, got)
		})
	}
}
