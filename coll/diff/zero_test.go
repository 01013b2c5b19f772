package diff_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/diff"
)

func barrier(ctx context.Context, c *coll.Comm) error { return c.Barrier(ctx) }

func TestNilAndZeroValuesAreRefused(t *testing.T) {
	for _, c := range []*diff.Checker{nil, {}} {
		assert.ErrorIs(t, coll.Run(t.Context(), c, 1, nil, barrier), coll.ErrInvalidArgument)
		assert.ErrorContains(t, c.Launch(t.Context(), nil), "not made by Wrap")
	}
	for _, r := range []*diff.Report{nil, {}} {
		assert.ErrorContains(t, r.Err(), "no call was checked")
		assert.Contains(t, r.String(), "0 identical")
	}
	assert.Empty(t, (*diff.Finding)(nil).String())
	_, err := diff.RunRank(t.Context(), nil, nil)
	assert.Error(t, err)
}

// socketless has only local IDs.
type socketless struct{ *sim.Backend }

func (socketless) NewID() (backend.ID, error) { return backend.ID{}, assert.AnError }

func TestCheckerPassesOnLocalIDs(t *testing.T) {
	c, err := diff.Wrap(socketless{sim.New(nil)}, nil)
	require.NoError(t, err)
	assert.NoError(t, coll.Run(t.Context(), c, 2, nil, barrier))
}
