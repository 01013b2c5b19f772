package coll_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// inBubble runs a test on the ranks of a new communicator. There a hang, or a goroutine
// left behind, fails at once.
func inBubble(t *testing.T, size int, cfg *coll.Config, test func(t *testing.T, comms []*coll.Comm)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, configured(t, sim.New(nil), size, cfg)) })
}

// configured is initAll with a Config.
func configured(t *testing.T, b coll.Backend, size int, cfg *coll.Config) []*coll.Comm {
	t.Helper()
	comms, err := coll.InitAll(t.Context(), b, size, cfg)
	require.NoError(t, err)
	for _, c := range comms {
		t.Cleanup(func() { assert.NoError(t, c.Device().Close()) })
	}
	return comms
}

// pending is a call on a goroutine of its own.
type pending struct {
	comm *coll.Comm
	err  error
	over chan struct{}
}

// begin returns, inside a bubble, when the call has blocked or returned.
func begin(call func() (*coll.Comm, error)) *pending {
	p := &pending{over: make(chan struct{})}
	go func() {
		defer close(p.over)
		p.comm, p.err = call()
	}()
	synctest.Wait()
	return p
}

func beginCall(call func() error) *pending {
	return begin(func() (*coll.Comm, error) { return nil, call() })
}

func (p *pending) wait() error {
	<-p.over
	return p.err
}

func (p *pending) blocked() bool {
	synctest.Wait()
	select {
	case <-p.over:
		return false
	default:
		return true
	}
}

// made returns the communicators of calls that must succeed.
func made(t *testing.T, calls ...*pending) []*coll.Comm {
	t.Helper()
	var comms []*coll.Comm
	for _, p := range calls {
		require.NoError(t, p.wait())
		comms = append(comms, p.comm)
	}
	return comms
}

// beginEach begins a call on each rank in turn.
func beginEach(comms []*coll.Comm, call func(*coll.Comm) (*coll.Comm, error)) (calls []*pending) {
	for _, c := range comms {
		calls = append(calls, begin(func() (*coll.Comm, error) { return call(c) }))
	}
	return calls
}

// onAll makes a call that must succeed on all ranks at once.
func onAll(t *testing.T, comms []*coll.Comm, call func(*coll.Comm) error) {
	t.Helper()
	made(t, beginEach(comms, func(c *coll.Comm) (*coll.Comm, error) { return nil, call(c) })...)
}

func splitAll(t *testing.T, comms []*coll.Comm) []*coll.Comm {
	t.Helper()
	return made(t, beginEach(comms, func(c *coll.Comm) (*coll.Comm, error) { return c.Split(t.Context(), 0, 0, nil) })...)
}

func assertFails(t *testing.T, err, class error, text string) {
	t.Helper()
	assert.ErrorIs(t, err, class)
	assert.ErrorContains(t, err, text)
}

func assertBlames(t *testing.T, err, class error, ranks ...int) {
	t.Helper()
	if e := (*coll.Error)(nil); assert.True(t, errors.As(err, &e), "got %v", err) {
		assert.ErrorIs(t, err, class)
		assert.Equal(t, ranks, e.Ranks, "%v", err)
	}
}
