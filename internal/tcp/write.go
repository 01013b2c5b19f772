package tcp

import (
	"errors"
	"net"
	"os"
	"time"
)

const (
	// patience is how long, within a factor of two, a sender stays in a write that is
	// stuck. It then leaves a copy of the rest to writeLoop, so that it can be cancelled.
	patience = 50 * time.Millisecond
	// maxKept bounds the memory that a burst of control messages leaves behind.
	maxKept = 4 * MaxMessage
)

// writer is the sending half of the socket. Whoever has taken its turn owns the other fields.
type writer struct {
	turn    chan struct{} // holds a token while nobody writes
	pending chan struct{} // wakes writeLoop

	socket  net.Conn
	try     func([]byte) int // writes what fits without waiting
	backlog []byte           // goes out before anything else
	parts   [2][]byte
	vector  net.Buffers
	renewal time.Time // of the deadline
}

func (w *writer) init(socket net.Conn) {
	w.turn, w.pending = make(chan struct{}, 1), make(chan struct{}, 1)
	w.socket, w.try = socket, newTryWrite(socket)
}

func (w *writer) renewDeadline() {
	if time.Until(w.renewal) <= 0 {
		w.renewal = time.Now().Add(patience)
		_ = w.socket.SetWriteDeadline(w.renewal.Add(patience))
	}
}

// write sends the backlog and payload in one system call. What is left when its
// patience ends becomes the backlog.
func (w *writer) write(payload []byte) error {
	w.renewDeadline()
	w.parts = [2][]byte{w.backlog, payload}
	w.vector = w.parts[:]
	_, err := w.vector.WriteTo(w.socket)
	w.backlog = emptied(w.backlog)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		for _, rest := range w.vector {
			w.backlog = append(w.backlog, rest...)
		}
		err = nil
	}
	clear(w.parts[:])
	return err
}

// queue adds a frame unless the connection has ended. It needs c.mu.
func (c *Conn) queue(h header, payload []byte) {
	if c.err == nil {
		c.queued = append(h.appendTo(c.queued), payload...)
	}
}

// collect moves the queued frames to the backlog. It needs c.mu and the turn.
func (c *Conn) collect() {
	c.writer.backlog = append(c.writer.backlog, c.queued...)
	c.queued = emptied(c.queued)
}

func emptied(b []byte) []byte {
	if cap(b) > maxKept {
		return nil
	}
	return b[:0]
}

// Congested reports whether control messages are piling up. Nothing else holds them back, so a
// caller whose messages need no answer should then Drain.
func (c *Conn) Congested() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queued) > MaxMessage
}

// Flush sends what Queue has kept. It never waits.
func (c *Conn) Flush() {
	select {
	case <-c.writer.turn:
		c.tryWrite()
	default: // whoever has the turn looks at the queue afterwards
	}
}

// tryWrite writes what the socket takes at once, and gives up the turn.
func (c *Conn) tryWrite() {
	w := &c.writer
	if len(w.backlog) <= MaxMessage { // or else it is writeLoop's, and the queue shows the congestion
		c.mu.Lock()
		c.collect()
		c.mu.Unlock()
	}
	if len(w.backlog) > 0 {
		w.renewDeadline()
		w.backlog = append(w.backlog[:0], w.backlog[w.try(w.backlog):]...)
	}
	c.yieldTurn()
}

func (c *Conn) yieldTurn() {
	unsent := len(c.writer.backlog)
	c.writer.turn <- struct{}{}
	c.mu.Lock()
	unsent += len(c.queued)
	c.mu.Unlock()
	if unsent > 0 {
		signal(c.writer.pending)
	}
}

// writeLoop writes what others could not without waiting, and at last the goodbye.
func (c *Conn) writeLoop() {
	w := &c.writer
	for ended := false; !ended; {
		select {
		case <-w.pending:
		case <-c.done:
		}
		<-w.turn
		c.mu.Lock()
		c.collect()
		ended = c.err != nil
		c.mu.Unlock()
		for len(w.backlog) > 0 {
			_ = w.write(nil) // a failure empties the backlog, and the reader finds its cause
		}
		c.yieldTurn()
	}
	if socket, ok := c.socket.(*net.TCPConn); ok {
		_ = socket.CloseWrite()
	}
}
