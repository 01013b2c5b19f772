package coll_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestDeviceSyncWaitsForClosedStreams(t *testing.T) {
	d, err := coll.OpenDevice(sim.New(nil), 0)
	require.NoError(t, err)
	s, err := d.NewStream()
	require.NoError(t, err)
	buf, err := d.Alloc(dtype.Int32, 1)
	require.NoError(t, err)

	failure := errors.New("no luck")
	require.NoError(t, s.Launch(t.Context(), coll.Kernel{
		Writes: []coll.Buffer{buf},
		Go:     func(context.Context, *coll.KernelMemory) error { return failure },
	}))
	require.NoError(t, s.Close())
	require.ErrorIs(t, buf.Free(), coll.ErrInvalidUsage)

	require.ErrorIs(t, d.Sync(t.Context()), failure)
	assert.NoError(t, d.Sync(t.Context()), "a failure is reported once")
	assert.NoError(t, buf.Free())
	require.NoError(t, d.Close())
	assert.ErrorIs(t, d.Sync(t.Context()), coll.ErrInvalidUsage)
}

func TestLostRanks(t *testing.T) {
	comms, err := coll.InitAll(t.Context(), sim.New(nil), 3, nil)
	require.NoError(t, err)
	require.NoError(t, comms[1].Abort())
	assert.Equal(t, []int{1}, coll.LostRanks(comms[0].Barrier(t.Context())))
	assert.Nil(t, coll.LostRanks(comms[1].Barrier(t.Context())), "a rank's own Abort loses no peer")
	assert.Nil(t, coll.LostRanks(nil))
}

func TestNilGroupIsRefused(t *testing.T) {
	var g *coll.Group
	g.Add(nil, nil, coll.Signal(0))
	g.Reset()
	assert.ErrorIs(t, g.Do(t.Context()), coll.ErrInvalidArgument)
	_, err := g.Estimate()
	assert.ErrorIs(t, err, coll.ErrInvalidArgument)
}
