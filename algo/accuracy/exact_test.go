package accuracy

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExactSumEqualsBigFloat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var (
			sum   exactSum
			naive float64
		)
		want := new(big.Float).SetPrec(2048)
		for range 50 {
			x := math.Ldexp(random.NormFloat64(), random.IntN(120)-60)
			sum.add(x)
			naive += x
			want.Add(want, big.NewFloat(x))
		}
		lost, _ := want.Sub(want, big.NewFloat(naive)).Float64()
		require.InEpsilon(t, lost, sum.minus(naive), 1e-15)
	}
}
