package tcp

import (
	"context"

	"github.com/goccl/goccl/transport"
)

const (
	// window is the cost that may be in flight on a link when a Send starts.
	window = 4 << 20
	// creditBatch is the cost that a receiver takes before it gives any back.
	creditBatch = 1 << 20
)

// cost is a message's share of the window. Empty ones take room too.
func cost(size int) int { return size + 256 }

// Link is one end of a [transport.Link] in each direction: what it sends, the peer's
// link of the same key receives. Each direction holds at least 3 MiB, and so at least
// three messages, before Send waits. One goroutine may send while another receives.
//
// When the connection ends, the messages that have arrived can still be received.
// After that, calls return [Conn.Err].
type Link struct {
	conn               *Conn
	key                Key
	readable, writable chan struct{}
	borrowed           message // the receiver's own

	// The rest is guarded by conn.mu.
	closed, peerClosed bool
	inFlight           int // cost sent and not given back
	unpaid             int // cost arrived and not given back
	owed               int // the part of unpaid that has been received

	arrived               fifo[message]
	posted                fifo[[]byte] // for the next messages to begin
	begun, claimed, taken uint64       // messages that began to arrive, were posted for, were received
	filling               bool         // the reader is inside a posted buffer
}

var _ transport.Link = (*Link)(nil)

// Link returns the link with the given key, which costs no message. Either end may
// use it first. The key of a closed link must not be used again.
func (c *Conn) Link(key Key) *Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link(key)
}

func (c *Conn) link(key Key) *Link {
	l := c.links[key]
	if l == nil {
		l = &Link{conn: c, key: key, readable: make(chan struct{}, 1), writable: make(chan struct{}, 1)}
		if l.closed = c.forgotten[key.Scope]; !l.closed {
			c.links[key] = l
		}
	}
	return l
}

// Forget closes the links of a scope, also those that either end has yet to use, and
// frees what they hold.
func (c *Conn) Forget(scope uint64) {
	c.mu.Lock()
	c.forgotten[scope] = true
	for key, l := range c.links {
		if key.Scope == scope {
			l.close()
			delete(c.links, key)
		}
	}
	c.mu.Unlock()
	c.Flush()
}

// Close ends the waits at both ends, and takes back posted buffers. The peer can still
// receive what was sent.
func (l *Link) Close() error {
	l.conn.mu.Lock()
	l.close()
	l.conn.mu.Unlock()
	l.conn.Flush()
	return nil
}

func (l *Link) close() {
	if !l.closed {
		l.closed = true
		l.conn.queue(header{kind: frameClose, key: l.key}, nil)
		if l.peerClosed {
			delete(l.conn.links, l.key)
		}
		l.wake()
	}
	l.withdraw()
}

func (l *Link) wake() {
	signal(l.readable)
	signal(l.writable)
}

// ended needs conn.mu.
func (l *Link) ended() error {
	if l.closed || l.peerClosed {
		return transport.ErrClosed
	}
	return l.conn.err
}

// Send writes message to the socket from the calling goroutine, and does not keep it.
// It waits while the link is full. After the error of a ctx, nothing of it was sent.
func (l *Link) Send(ctx context.Context, message []byte) error {
	if err := checkLength(message); err != nil {
		return err
	}
	c, w := l.conn, &l.conn.writer
	if err := l.awaitTurn(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	if err := l.ended(); err != nil {
		c.mu.Unlock()
		c.yieldTurn()
		return err
	}
	l.inFlight += cost(len(message))
	c.collect()
	c.mu.Unlock()

	w.backlog = header{frameData, len(message), l.key}.appendTo(w.backlog)
	err := w.write(message)
	c.yieldTurn()
	if err == nil {
		return nil
	}
	select { // only the reader can tell a goodbye from a loss
	case <-c.done:
		return c.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitTurn waits for room on the link, and then takes the writer's turn.
func (l *Link) awaitTurn(ctx context.Context) error {
	c := l.conn
	for ctx.Err() == nil {
		c.mu.Lock()
		err, turn := l.ended(), c.writer.turn
		if l.inFlight >= window {
			turn = nil
		}
		c.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case <-turn:
			return nil
		default:
		}
		select {
		case <-turn:
			return nil
		case <-l.writable:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
