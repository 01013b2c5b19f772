package transport_test

import (
	"bytes"
	"context"
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/transport"
)

func receive(t *testing.T, l transport.Link) string {
	t.Helper()
	buf := make([]byte, 64)
	n, err := l.Recv(t.Context(), buf)
	require.NoError(t, err)
	return string(buf[:n])
}

// blocked starts f, checks that it waits, and returns where its result will arrive.
func blocked(t *testing.T, f func() error) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	synctest.Wait()
	require.Empty(t, result, "the call did not wait")
	return result
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) {
	message := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i*7%61) }
	synctest.Test(t, func(t *testing.T) {
		l := transport.NewMemoryLink(3)
		go func() {
			for i := range 500 {
				m := message(i)
				assert.NoError(t, l.Send(t.Context(), m))
				clear(m) // the link has its own copy
			}
		}()
		for i := range 500 {
			assert.Equal(t, string(message(i)), receive(t, l), "message %d", i)
		}
	})
}

func TestSendWaitsWhileTheLinkIsFull(t *testing.T) {
	for capacity, holds := range map[int]int{-1: 1, 0: 1, 1: 1, 4: 4} {
		synctest.Test(t, func(t *testing.T) {
			l := transport.NewMemoryLink(capacity)
			for range holds {
				require.NoError(t, l.Send(t.Context(), nil))
			}
			sent := blocked(t, func() error { return l.Send(t.Context(), []byte("last")) })
			for range holds {
				assert.Empty(t, receive(t, l))
			}
			assert.NoError(t, <-sent)
			assert.Equal(t, "last", receive(t, l))
		})
	}
}

func TestCloseEndsWaitsAndLosesNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full, empty := transport.NewMemoryLink(1), transport.NewMemoryLink(1)
		require.NoError(t, full.Send(t.Context(), []byte("kept")))
		sent := blocked(t, func() error { return full.Send(t.Context(), []byte("refused")) })
		received := blocked(t, func() error { _, err := empty.Recv(t.Context(), nil); return err })
		for range 2 {
			assert.NoError(t, full.Close())
			assert.NoError(t, empty.Close())
		}
		assert.ErrorIs(t, <-sent, transport.ErrClosed)
		assert.ErrorIs(t, <-received, transport.ErrClosed)

		assert.ErrorIs(t, empty.Send(t.Context(), nil), transport.ErrClosed, "even with room")
		assert.Equal(t, "kept", receive(t, full))
		_, err := full.Recv(t.Context(), make([]byte, 64))
		assert.ErrorIs(t, err, transport.ErrClosed)
	})
}

func TestCancelEndsOneCallAndLeavesTheLinkUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full, empty := transport.NewMemoryLink(1), transport.NewMemoryLink(1)
		require.NoError(t, full.Send(t.Context(), []byte("first")))
		ctx, cancel := context.WithCancel(t.Context())
		sent := blocked(t, func() error { return full.Send(ctx, []byte("cancelled")) })
		received := blocked(t, func() error { _, err := empty.Recv(ctx, nil); return err })
		cancel()
		assert.ErrorIs(t, <-sent, context.Canceled)
		assert.ErrorIs(t, <-received, context.Canceled)

		// An ended context wins even where the call need not wait.
		assert.ErrorIs(t, empty.Send(ctx, []byte("cancelled")), context.Canceled)
		_, err := full.Recv(ctx, make([]byte, 64))
		assert.ErrorIs(t, err, context.Canceled)

		assert.Equal(t, "first", receive(t, full))
		for _, l := range []transport.Link{full, empty} {
			require.NoError(t, l.Send(t.Context(), []byte("next")))
			assert.Equal(t, "next", receive(t, l))
		}
	})
}

func TestShortBufferKeepsTheMessageAndItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := transport.NewMemoryLink(1)
		require.NoError(t, l.Send(t.Context(), []byte("hello")))
		for range 2 {
			buf := make([]byte, 4)
			n, err := l.Recv(t.Context(), buf)
			assert.ErrorIs(t, err, io.ErrShortBuffer)
			assert.ErrorContains(t, err, "5 bytes for a buffer of 4")
			assert.Zero(t, n)
			assert.Equal(t, make([]byte, 4), buf)
		}
		sent := blocked(t, func() error { return l.Send(t.Context(), []byte("world")) })
		assert.Equal(t, "hello", receive(t, l))
		assert.NoError(t, <-sent)
		assert.Equal(t, "world", receive(t, l))
	})
}
