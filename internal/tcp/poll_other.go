//go:build !linux

package tcp

const canPoll = false

type poller struct{}

func (c *Conn) initPoller()       {}
func (c *Conn) readAll() error    { return c.readByWaiting() }
func (c *Conn) poll() bool        { return false }
func (c *Conn) rest()             {}
func (c *Conn) holdsUnsent() bool { return false }
func yieldProcessor()             {}

// CatchUp does nothing outside Linux.
func (c *Conn) CatchUp() {}
