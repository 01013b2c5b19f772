// Package tcp joins the processes of a job. A pair of processes shares one [Conn],
// which carries ordered control messages and any number of [Link]s. It knows no
// collective.
//
// Both ends prove that they hold the job's secret before anything else is read.
// What follows is neither encrypted nor signed.
package tcp

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"time"
)

const (
	// MaxMessage is the longest message, on a link or for control.
	MaxMessage = 1 << 20
	// MaxHello is the longest [Config.Hello], and the length at which a reason is cut.
	MaxHello = 1 << 10

	defaultSilence = 30 * time.Second
	leastSilence   = 10 * time.Millisecond
	leastHandshake = 10 * time.Second
	forEver        = 100 * 365 * 24 * time.Hour
)

// Job is what the processes that belong together have in common.
type Job struct {
	Tag    [16]byte // public: tells one job from another
	Secret [32]byte // never sent
}

// NewJob returns a job with a random tag and secret.
func NewJob() Job {
	var j Job
	_, _ = rand.Read(j.Tag[:]) // never fails
	_, _ = rand.Read(j.Secret[:])
	return j
}

// Config is one process's side of its connections.
type Config struct {
	Job Job

	// Hello is shown to each peer as [Conn.Hello]. A dialler sends it before the
	// listener has proved itself, so it must hold no secret.
	Hello []byte

	// Accept is called at both ends of a new connection, once the peer has proved
	// itself and before its first message. An error refuses the peer, who is given the
	// text. Otherwise the handler, which may be nil, is sure to get its End. Accept may
	// call Queue and Link, but must not wait for the peer. Nil accepts everyone.
	Accept func(*Conn) (Handler, error)

	// Refused, if set, is told of each caller that the listener turned away.
	Refused func(from net.Addr, why error)

	// Silence is how long a peer may send nothing, not even its keepalive pings, before
	// the connection ends with [ErrSilent]. Zero is 30 s, and a negative value for ever.
	Silence time.Duration

	// Handshake is how long a handshake may take. Zero is Silence, but at least 10 s.
	Handshake time.Duration
}

// A Handler hears what happens on one connection. Its methods are called in order, on
// the goroutine that reads the socket, which may be a Vigil's: they may take a lock and call
// Queue, Flush or Leave, but must not wait for the peer, nor close the Conn or its Endpoint.
type Handler interface {
	// Message gets a control message, which is valid until it returns.
	Message(message []byte)
	// End is the last call, and gets [Conn.Err].
	End(err error)
}

func (c Config) withDefaults() (*Config, error) {
	if len(c.Hello) > MaxHello {
		return nil, fmt.Errorf("a hello of %d bytes is %w of %d", len(c.Hello), ErrTooLong, MaxHello)
	}
	if c.Silence = cmp.Or(c.Silence, defaultSilence); c.Silence > 0 {
		c.Silence = max(c.Silence, leastSilence)
	}
	if c.Silence < 0 {
		c.Handshake = cmp.Or(c.Handshake, forEver)
	}
	c.Handshake = cmp.Or(c.Handshake, min(max(c.Silence, leastHandshake), forEver))
	return &c, nil
}
