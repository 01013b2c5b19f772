package mlp

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	const h = 1e-2
	x, target := Batch(0, 0, 1)
	_, grad := Gradient(Init(), x, target)
	for i := range grad {
		above, below := Init(), Init()
		above[i] += h
		below[i] -= h
		high, _ := Gradient(above, x, target)
		low, _ := Gradient(below, x, target)
		assert.InDelta(t, (high-low)/(2*h), grad[i], 2e-4, "parameter %d", i)
	}
}

func TestLossFalls(t *testing.T) {
	_, losses := Train(60)
	assert.Less(t, losses[59], losses[0]/2)
}
