package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim/internal/plan"
)

func TestHalfTreeListing(t *testing.T) {
	s, err := plan.HalfTree(4, 1, 0)
	require.NoError(t, err)
	assert.Equal(t, `tree: AllReduce, ranks 4, chunks 1
rank 0, lane 0, channel 0
  1 x receive from 2, take in[0], write out[0]
  1 x take out[0], send to 2
rank 1, lane 0, channel 0
  1 x take in[0], send to 2
rank 1, lane 1, channel 0
  1 x receive from 2, write out[0]
rank 2, lane 0, channel 0
  1 x receive from 1, take in[0], write out[0]
  1 x receive from 3, take out[0], write out[0]
  1 x take out[0], send to 0
rank 2, lane 1, channel 0
  1 x receive from 0, write out[0]
  1 x take out[0], send to 1
  1 x take out[0], send to 3
rank 3, lane 0, channel 0
  1 x take in[0], send to 2
rank 3, lane 1, channel 0
  1 x receive from 2, write out[0]
`, s.String())
}
