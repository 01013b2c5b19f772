package tcp

import (
	"sync/atomic"
	"time"
)

const (
	// vigilPatience is how long a Vigil polls while nothing arrives.
	vigilPatience = time.Millisecond
	// A yield that lasts for hogged went to work that does not yield back. A sleeper would have
	// been woken sooner, so nobody polls for the next truce.
	hogged = 2500 * time.Microsecond
	truce  = 50 * time.Millisecond
)

var (
	polling    atomic.Bool // one goroutine of a process is enough
	truceEnds  atomic.Int64
	clockStart = time.Now()
)

// A Vigil is one goroutine's wait on some connections. It reads their sockets itself, and
// calls their handlers, which spares each message the waking of two threads. Between reads it
// yields to other processes, so it also suits a host that has fewer cores than processes.
//
// Once it has begun, little else reads those sockets, so its goroutine must call End before
// it sleeps or turns to other work. Outside Linux it does nothing.
type Vigil struct {
	Conns []*Conn
	begun bool
}

// Until polls until done. If that takes long, it ends the vigil and returns.
func (v *Vigil) Until(done func() bool) {
	if done() {
		return
	}
	now := time.Since(clockStart)
	if !v.begun && (!canPoll || now < time.Duration(truceEnds.Load()) || polling.Swap(true)) {
		return
	}
	v.begun = true
	for limit := now + vigilPatience; ; {
		arrived := false
		for _, c := range v.Conns {
			for c.poll() {
				if arrived = true; done() {
					return
				}
			}
		}
		if done() {
			return
		}
		if now = time.Since(clockStart); arrived {
			limit = now + vigilPatience
			continue
		}
		if now > limit {
			break
		}
		yieldProcessor()
		if later := time.Since(clockStart); later-now > hogged {
			truceEnds.Store(int64(later + truce))
			break
		}
	}
	v.End()
}

// End hands the sockets back.
func (v *Vigil) End() {
	if v.begun {
		for _, c := range v.Conns {
			c.rest()
		}
		v.begun = false
		polling.Store(false)
	}
}

// CanRecv reports whether Recv and Borrow would not wait.
func (l *Link) CanRecv() bool {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	return len(l.arrived.all()) > 0
}

// CanSend reports whether the link and its connection have room for a Send.
func (l *Link) CanSend() bool {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	return l.inFlight < window && len(l.conn.writer.turn) > 0 && l.ended() == nil
}
