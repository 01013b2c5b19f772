package tcp

import (
	"context"
	"fmt"
	"io"
)

// Recv waits for the next message, puts it in buf and returns its length. A message that
// comes while Recv waits, or after a Post, goes there straight from the socket. One
// longer than buf is an error that wraps [io.ErrShortBuffer], and stays in the link.
func (l *Link) Recv(ctx context.Context, buf []byte) (int, error) {
	m, err := l.next(ctx, buf, len(buf))
	n := len(m.data)
	if n > 0 && &m.data[0] != &buf[0] {
		copy(buf, m.data)
	}
	m.release()
	return n, err
}

// Borrow is Recv with no copy, for a caller that only reads the message or changes it
// in place. The result is valid until the next Recv or Borrow.
func (l *Link) Borrow(ctx context.Context) (_ []byte, err error) {
	l.borrowed, err = l.next(ctx, nil, MaxMessage)
	return l.borrowed.data, err
}

// Post announces the buffer of a coming Recv, so that a message that is early needs no
// copy. Posts and Recvs pair in order; a nil buffer stands for a Borrow. The link may
// write to buf until that Recv returns, any Recv or Borrow fails, or Withdraw or Close
// returns.
func (l *Link) Post(buf []byte) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	l.post(buf)
}

// Withdraw takes back all posted buffers. No message is lost.
func (l *Link) Withdraw() {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	l.withdraw()
}

func (l *Link) post(buf []byte) {
	if l.claimed >= l.begun && !l.closed {
		l.posted.push(buf)
	}
	l.claimed++
}

// place returns where the reader is to put the message that begins now.
func (l *Link) place(size int) message {
	l.begun++
	if len(l.posted.all()) > 0 {
		if buf := l.posted.pop(); size > 0 && size <= len(buf) {
			l.filling = true
			return message{data: buf[:size]}
		}
	}
	return newMessage(size)
}

func (l *Link) withdraw() {
	l.posted, l.claimed = fifo[[]byte]{}, l.taken
	for i := range l.arrived.all() {
		l.arrived.all()[i].detach()
	}
	if l.filling {
		l.filling = false
		l.conn.evict()
	}
}

// next takes the next message if it has at most limit bytes, and pays the sender.
func (l *Link) next(ctx context.Context, buf []byte, limit int) (message, error) {
	l.borrowed.release()
	c := l.conn
	c.mu.Lock()
	if l.claimed == l.taken {
		l.post(buf)
	}
	if err := l.awaitMessage(ctx, limit); err != nil {
		l.withdraw()
		c.mu.Unlock()
		return message{}, err
	}
	m := l.arrived.pop()
	l.taken++
	l.claimed = max(l.claimed, l.taken)
	l.owed += cost(len(m.data))
	pay := l.owed >= creditBatch && l.ended() == nil
	if pay {
		c.queue(header{frameCredit, l.owed, l.key}, nil)
		l.unpaid, l.owed = l.unpaid-l.owed, 0
	}
	c.mu.Unlock()
	if pay {
		c.Flush()
	}
	return m, nil
}

// awaitMessage releases conn.mu while it waits.
func (l *Link) awaitMessage(ctx context.Context, limit int) error {
	for ctx.Err() == nil {
		if arrived := l.arrived.all(); len(arrived) > 0 {
			if size := len(arrived[0].data); size > limit {
				return fmt.Errorf("transport: a message of %d bytes for a buffer of %d: %w", size, limit, io.ErrShortBuffer)
			}
			return nil
		}
		if err := l.ended(); err != nil {
			return err
		}
		l.conn.mu.Unlock()
		select {
		case <-l.readable:
		case <-ctx.Done():
		}
		l.conn.mu.Lock()
	}
	return ctx.Err()
}
