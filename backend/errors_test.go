package backend_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/backend"
)

func TestErrorTextAndClass(t *testing.T) {
	err := &backend.Error{Class: backend.ErrAborted, Cause: context.Canceled, Call: "Reduce", Detail: "first\nsecond", Hint: "retry"}
	assert.EqualError(t, err, "coll: Reduce on rank 0: aborted: first\n    second\n    hint: retry")
	assert.ErrorIs(t, err, backend.ErrAborted)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, backend.ErrRemote)
	assert.EqualError(t, &backend.Error{Call: "Sync", Rank: -1, Detail: "gave up"}, "coll: Sync: gave up")
}

func TestErrorCodesAreNCCLs(t *testing.T) {
	for want, err := range map[int]backend.Error{
		1: {Class: backend.ErrRemote, Result: backend.UnhandledDeviceError},
		2: {},
		4: {Class: backend.ErrInvalidArgument},
		5: {Class: backend.ErrDeadlock},
		6: {Class: backend.ErrRemote},
	} {
		assert.EqualValues(t, want, err.Code())
	}
}
