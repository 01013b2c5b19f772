package testvectors_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

func TestEveryCallHasAnAnyOrderCase(t *testing.T) {
	calls := map[string]bool{}
	for _, c := range load(t).Cases {
		if c.Order == nil {
			calls[fmt.Sprint(c.Collective, c.Type, c.Op)] = true
		}
	}
	const reducing, operators, moving = 4, 6, 6
	assert.Len(t, calls, len(dtype.Types())*(reducing*operators+moving))
}

// The expected values were worked out apart from the generator.
func TestPitfallValues(t *testing.T) {
	cases := load(t).Cases
	for name, want := range map[string][]float64{
		"each-hop-rounds/large-second": {256},
		"each-hop-rounds/large-last":   {260},
		"each-hop-rounds/pairs":        {258},
		"saturation/e4m3":              {448},
		"saturation/e5m2":              {57344},
		"saturation/e5m2-max":          {57344},
		"scale-first/avg":              {40000},
		"scale-first/sum":              {math.Inf(1)},
		"scale-first/inexact-third":    {6.99609375},
		"scale-first/premulsum":        {2},
		"nan/Min/rank-0":               {2},
		"nan/Min/rank-1":               {2},
		"nan/Min/rank-2":               {2},
		"nan/Max/rank-0":               {5},
		"nan/Max/rank-1":               {5},
		"nan/Max/rank-2":               {5},
		"cancellation/ring/3":          {1},
		"cancellation/ring/3000":       {1, 0},
		"cancellation/tree/3000":       {1},
		"tail/one-rank":                {3},
		"tail/four-ranks":              {4},
		"integer-avg/int8":             {-28},
		"integer-avg/uint8":            {72},
		"integer-avg/int32":            {-3},
		"multiply-add/fused":           {0x1p-24},
		"multiply-add/split":           {0},
	} {
		at := slices.IndexFunc(cases, func(c testvectors.Case) bool { return c.Name == "pitfall/"+name })
		require.GreaterOrEqual(t, at, 0, name)
		for _, output := range cases[at].Outputs {
			assert.Equal(t, want, slices.Compact(values(cases[at].Type, output)), name)
		}
	}
}

func values(t dtype.Type, b testvectors.Buffer) []float64 {
	data, all := b.Bytes(), make([]float64, b.Len())
	for i := range all {
		all[i] = t.Decode(t.Load(data, i))
	}
	return all
}

// sent returns the bytes that a data-moving case takes from one rank to another.
func sent(c testvectors.Case, from, to int) []byte {
	input := c.Inputs[from].Bytes()
	switch c.Collective {
	case testvectors.Gather:
		if to != c.Root {
			return nil
		}
	case testvectors.Scatter, testvectors.AllToAll:
		return input[to*len(input)/c.Ranks:][:len(input)/c.Ranks]
	case testvectors.AllToAllV:
		for _, count := range c.Counts[from][:to] {
			input = input[count*c.Type.Size():]
		}
		return input[:c.Counts[from][to]*c.Type.Size()]
	}
	return input
}

func TestMovesKeepEveryByte(t *testing.T) {
	moves := slices.DeleteFunc(load(t).Cases, func(c testvectors.Case) bool { return c.Op != 0 })
	require.NotEmpty(t, moves)
	for _, c := range moves {
		for to, output := range c.Outputs {
			want := []byte{}
			for from := range c.Ranks {
				want = append(want, sent(c, from, to)...)
			}
			assert.Equal(t, want, output.Bytes(), "%s, rank %d", c.Name, to)
		}
	}
}

func ExampleLoad() {
	vectors, err := testvectors.Load()
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, c := range vectors.Cases {
		if c.Name == "pitfall/scale-first/inexact-third" {
			input, output := c.Type.Load(c.Inputs[0].Bytes(), 0), c.Type.Load(c.Outputs[0].Bytes(), 0)
			fmt.Println(c.Type, c.Op, "of", c.Type.Decode(input), "on", c.Ranks, "ranks is", c.Type.Decode(output))
		}
	}
	// Output: float16 Avg of 7 on 3 ranks is 6.99609375
}
