package tcp

import (
	"context"
	"runtime"
	"time"
)

// Drain waits until all that was queued or sent has left, so that it arrives even if the
// process then exits. It gives up when ctx ends, or the connection does.
func (c *Conn) Drain(ctx context.Context) {
	const eagerTries = 50
	for try := 0; !c.drained() && ctx.Err() == nil; try++ {
		if try < eagerTries {
			runtime.Gosched()
			yieldProcessor()
			continue
		}
		select {
		case <-c.stopped:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

func (c *Conn) drained() bool {
	select {
	case <-c.writer.turn:
	default:
		return false
	}
	defer c.yieldTurn()
	c.mu.Lock()
	waiting := len(c.queued) + len(c.writer.backlog)
	c.mu.Unlock()
	return waiting == 0 && !c.holdsUnsent()
}

// Linger is Drain, and after Leave also waits for the peer to take the goodbye.
func (c *Conn) Linger(ctx context.Context) {
	if c.Drain(ctx); c.Err() != nil {
		select {
		case <-c.stopped:
		case <-ctx.Done():
		}
	}
}
