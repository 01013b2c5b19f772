package tcp

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// canPoll says whether a Vigil does anything.
const canPoll = true

// quietBytes may wait in a polled socket before the system wakes readLoop.
const quietBytes = 2 << 20

// poller lets a goroutine read the socket in readLoop's place.
type poller struct {
	raw syscall.RawConn

	// The reader's turn guards these.
	fd                   uintptr
	read                 func([]byte) (int, error)
	quiet, arrived       bool
	readOnce, poll, rest func(fd uintptr)

	// The writer's turn guards these.
	unsent      int
	countUnsent func(fd uintptr)
}

func (c *Conn) initPoller() {
	p := &c.poller
	socket, ok := c.socket.(*net.TCPConn)
	if !ok {
		return
	}
	if p.raw, _ = socket.SyscallConn(); p.raw != nil && addrPort(socket.RemoteAddr()).Addr().IsLoopback() {
		// Loopback has no congestion, and BBR, where that is the default, would pace it by timers.
		_ = p.raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
	// Bound once, since they would allocate.
	p.read = func(b []byte) (int, error) { return readNow(p.fd, b) }
	p.readOnce = func(fd uintptr) {
		p.fd = fd
		p.arrived = c.readOnce(p.read)
	}
	p.poll = func(fd uintptr) {
		p.setQuiet(fd, true)
		p.readOnce(fd)
	}
	p.rest = func(fd uintptr) { p.setQuiet(fd, false) }
	p.countUnsent = func(fd uintptr) { p.unsent, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) }
}

// holdsUnsent reports whether the system has bytes yet to send. It would drop them if the
// process exited and the peer then said anything.
func (c *Conn) holdsUnsent() bool {
	p := &c.poller
	return p.raw != nil && p.raw.Control(p.countUnsent) == nil && p.unsent != 0
}

// readNow keeps its processor, since it never waits.
func readNow(fd uintptr, b []byte) (int, error) {
	for {
		switch n, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b))); {
		case errno == syscall.EINTR:
		case errno == syscall.EAGAIN:
			return 0, errDrained
		case errno != 0:
			return 0, errno
		case n == 0:
			return 0, io.EOF
		default:
			return int(n), nil
		}
	}
}

// setQuiet raises the socket's low-water mark, so that what arrives wakes no thread. It
// can still be read, and a socket that is nearly full wakes readLoop all the same.
func (p *poller) setQuiet(fd uintptr, quiet bool) {
	if p.quiet != quiet {
		mark := 1
		if p.quiet = quiet; quiet {
			mark = quietBytes
		}
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, mark) // without it, polling is only slower
	}
}

// readAll reads until the connection ends, and says why it did.
func (c *Conn) readAll() error {
	p, r := &c.poller, &c.reader
	if p.raw == nil {
		return c.readByWaiting()
	}
	err := p.raw.Read(func(fd uintptr) bool {
		r.turn.Lock()
		defer r.turn.Unlock()
		for more := true; more && r.err == nil; more = p.arrived {
			p.readOnce(fd)
		}
		return r.err != nil
	})
	r.turn.Lock()
	defer r.turn.Unlock()
	_ = errors.Join(p.raw.Control(p.rest), c.socket.SetReadDeadline(time.Time{}))
	if r.err == nil {
		r.err = err
	}
	return r.err
}

// poll reads once on the calling goroutine, and reports whether anything had arrived.
// Until rest, nothing else may be reading.
func (c *Conn) poll() bool { return c.readAs(c.poller.poll) }

// CatchUp gives the handler what has arrived, on the calling goroutine, unless that is a
// lot. So the caller acts on all that a peer on this host said before now.
func (c *Conn) CatchUp() {
	const mostReads = 16
	for range mostReads {
		if !c.readAs(c.poller.readOnce) {
			return
		}
	}
}

func (c *Conn) readAs(how func(fd uintptr)) bool {
	p, r := &c.poller, &c.reader
	r.turn.Lock()
	defer r.turn.Unlock()
	if p.raw == nil || r.err != nil || !c.started.Load() || p.raw.Control(how) != nil {
		return false
	}
	if r.err != nil {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // wakes readLoop, which ends the connection
	}
	return p.arrived
}

func (c *Conn) rest() {
	p, r := &c.poller, &c.reader
	r.turn.Lock()
	defer r.turn.Unlock()
	if p.quiet {
		_ = p.raw.Control(p.rest)
	}
}

func yieldProcessor() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
