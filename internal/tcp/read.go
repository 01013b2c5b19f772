package tcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// readAhead lets small frames share a read. Longer payloads bypass the buffer.
const readAhead = 8 << 10

// watchedSocket shows keepAlive whether the reader is waiting for the peer.
type watchedSocket struct{ *Conn }

func (s watchedSocket) Read(b []byte) (int, error) {
	s.reads.Add(1)
	defer s.reads.Add(1)
	return s.socket.Read(b)
}

// readLoop never waits for a link's receiver: credit ensures that there is room.
func (c *Conn) readLoop(ended func()) {
	in := bufio.NewReaderSize(watchedSocket{c}, readAhead)
	var (
		raw [headerBytes]byte
		err error
	)
	for err == nil {
		if _, err = io.ReadFull(in, raw[:]); err == nil {
			err = c.readFrame(in, &raw)
		}
	}
	var goodbye *GoodbyeError
	switch {
	case errors.As(err, &goodbye):
		// The peer reads no more. A reset frees both ports at once, where a close would hold one for a minute.
		if socket, ok := c.socket.(*net.TCPConn); ok {
			_ = socket.SetLinger(0)
		}
	case errors.Is(err, ErrProtocol):
		c.leave("refused: "+err.Error(), err)
		_, _ = io.Copy(io.Discard, in) // closing with input unread could lose the goodbye
	case errors.Is(err, io.EOF):
		err = ErrLost
	default:
		err = fmt.Errorf("%w: %w", ErrLost, err)
	}
	c.fail(err)
	close(c.stopped)
	ended()
	if c.handler != nil {
		c.handler.End(c.Err())
	}
}

func (c *Conn) readFrame(in io.Reader, raw *[headerBytes]byte) error {
	h, err := parseHeader(raw)
	if err != nil {
		return err
	}
	switch h.kind {
	case frameData:
		return c.readData(in, h)
	case frameControl, frameGoodbye:
		return c.readMessage(in, h)
	case frameCredit:
		return c.takeCredit(h)
	case frameClose:
		c.takeClose(h.key)
	}
	return nil
}

func (c *Conn) readMessage(in io.Reader, h header) error {
	m := newMessage(h.size)
	defer m.release()
	if _, err := io.ReadFull(in, m.data); err != nil {
		return err
	}
	if h.kind == frameGoodbye {
		return &GoodbyeError{decodeReason(m.data)}
	}
	if c.handler != nil && c.Err() == nil {
		c.handler.Message(m.data)
	}
	return nil
}

func (c *Conn) readData(in io.Reader, h header) error {
	c.mu.Lock()
	l := c.link(h.key)
	if l.unpaid >= window {
		c.mu.Unlock()
		return fmt.Errorf("%w: it sent on a full link", ErrProtocol)
	}
	l.unpaid += cost(h.size)
	m := l.place(h.size)
	c.mu.Unlock()

	n, err := io.ReadFull(in, m.data)

	c.mu.Lock()
	defer c.mu.Unlock()
	if l.filling = false; l.evicting {
		// The receiver wants its buffer back, and has interrupted the read.
		m.detach()
		l.evicting = false
		_ = c.socket.SetReadDeadline(time.Time{})
		c.vacated.Broadcast()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.mu.Unlock()
			_, err = io.ReadFull(in, m.data[n:])
			c.mu.Lock()
		}
	}
	if err == nil && !l.closed && c.err == nil {
		l.arrived.push(m)
		signal(l.readable)
		return nil
	}
	m.release()
	if c.forgotten[h.key.Scope] {
		c.queue(header{kind: frameClose, key: h.key}, nil)
		signal(c.writer.pending)
	}
	return err
}

func (c *Conn) takeCredit(h header) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[h.key]
	if l == nil {
		return nil // closed since
	}
	if h.size > l.inFlight {
		return fmt.Errorf("%w: it gave credit for %d bytes of %d sent", ErrProtocol, h.size, l.inFlight)
	}
	l.inFlight -= h.size
	signal(l.writable)
	return nil
}

func (c *Conn) takeClose(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.link(key)
	if l.peerClosed = true; l.closed {
		delete(c.links, key)
	}
	l.wake()
}
