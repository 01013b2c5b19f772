package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/colltest"
)

func TestFindsPi(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			colltest.Run(t, ranks, nil, func(t testing.TB, c *coll.Comm) {
				pi, err := integrate(t.Context(), c)
				require.NoError(t, err)
				assert.InDelta(t, math.Pi, pi, 1e-9)
			})
		})
	}
}

func Example() {
	main()
	// Output: pi is about 3.141592654; ranks: 1
}
