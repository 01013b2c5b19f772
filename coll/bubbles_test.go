package coll_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// A goroutine of one bubble must never wake a rank of another.
func TestParallelBubblesShareABackend(t *testing.T) {
	b := sim.New(nil)
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			for range 40 {
				synctest.Test(t, func(t *testing.T) {
					assert.NoError(t, coll.Run(t.Context(), b, 3, nil, func(ctx context.Context, c *coll.Comm) error {
						return errors.Join(sumRanks(ctx, c, 1<<17), sumRanks(ctx, c, 1<<16), sumRanks(ctx, c, 1<<17))
					}))
				})
			}
		})
	}
}
