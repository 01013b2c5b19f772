package tcp

import (
	"context"
	"time"
)

// Drain waits until the system has all that was queued or sent, so that it arrives even
// if the process then exits. It gives up when ctx or the connection ends.
func (c *Conn) Drain(ctx context.Context) {
	for pause := time.Duration(0); ; pause = min(2*pause+10*time.Microsecond, time.Millisecond) {
		time.Sleep(pause)
		select {
		case <-c.writer.turn:
		default:
			select {
			case <-c.writer.turn:
			case <-c.stopped:
				return
			case <-ctx.Done():
				return
			}
		}
		c.mu.Lock()
		idle := len(c.queued)+len(c.writer.backlog) == 0
		c.mu.Unlock()
		if c.yieldTurn(); idle || ctx.Err() != nil {
			return
		}
	}
}
