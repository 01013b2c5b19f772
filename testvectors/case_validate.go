package testvectors

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/coll/dtype"
)

const maxChannels = 64

// shape says what a collective takes. A buffer holds one block, or one for each rank.
type shape struct {
	reduces                   bool
	sendsPerRank, getsPerRank bool
	rootSends, rootGets       bool // no other rank does
}

var shapes = map[Collective]shape{
	AllReduce:         {reduces: true},
	AllReduceWithBias: {reduces: true},
	Reduce:            {reduces: true, rootGets: true},
	ReduceScatter:     {reduces: true, sendsPerRank: true},
	Broadcast:         {rootSends: true},
	AllGather:         {getsPerRank: true},
	Gather:            {getsPerRank: true, rootGets: true},
	Scatter:           {sendsPerRank: true, rootSends: true},
	AllToAll:          {sendsPerRank: true, getsPerRank: true},
	AllToAllV:         {},
}

// validate makes sure that c is a call that a backend can run as it stands.
func (c *Case) validate() error {
	s, known := shapes[c.Collective]
	switch {
	case !known:
		return fmt.Errorf("unknown collective %q", c.Collective)
	case s.reduces && c.Op == 0:
		return fmt.Errorf(`%s needs an "op"`, c.Collective)
	case !s.reduces && c.Op != 0:
		return fmt.Errorf(`%s takes no "op"`, c.Collective)
	case c.Root < 0 || c.Root >= c.Ranks:
		return fmt.Errorf("root %d is not one of %d ranks", c.Root, c.Ranks)
	}
	for _, list := range []struct {
		name   string
		length int
		used   bool
	}{
		{"inputs", len(c.Inputs), true},
		{"outputs", len(c.Outputs), true},
		{"bias", len(c.Bias), c.Collective == AllReduceWithBias},
		{"scalars", len(c.Scalars), c.Op == dtype.PreMulSum},
		{"counts", len(c.Counts), c.Collective == AllToAllV},
	} {
		if want := choose(list.used, c.Ranks, 0); list.length != want {
			return fmt.Errorf("%q has %d entries, want %d", list.name, list.length, want)
		}
	}
	for from, counts := range c.Counts {
		if len(counts) != c.Ranks || slices.Min(counts) < 0 || slices.Max(counts) > maxBufferBytes {
			return fmt.Errorf("counts of rank %d are %v, want %d buffer lengths", from, counts, c.Ranks)
		}
	}
	if c.Order != nil {
		if err := c.Order.validate(c.Ranks); err != nil {
			return fmt.Errorf("order: %w", err)
		}
	}
	return c.validateLengths(s)
}

func (c *Case) validateLengths(s shape) error {
	sendBlocks, getBlocks := choose(s.sendsPerRank, c.Ranks, 1), choose(s.getsPerRank, c.Ranks, 1)
	block := c.Inputs[c.Root].Len() / sendBlocks
	for rank := range c.Ranks {
		sends := choose(s.rootSends && rank != c.Root, 0, block*sendBlocks)
		gets := choose(s.rootGets && rank != c.Root, 0, block*getBlocks)
		if c.Collective == AllToAllV {
			sends, gets = 0, 0
			for peer := range c.Ranks {
				sends += c.Counts[rank][peer]
				gets += c.Counts[peer][rank]
			}
		}
		switch {
		case c.Inputs[rank].Len() != sends:
			return fmt.Errorf("input of rank %d has %d elements, want %d", rank, c.Inputs[rank].Len(), sends)
		case c.Outputs[rank].Len() != gets:
			return fmt.Errorf("output of rank %d has %d elements, want %d", rank, c.Outputs[rank].Len(), gets)
		case c.Bias != nil && c.Bias[rank].Len() != gets:
			return fmt.Errorf("bias of rank %d has %d elements, want %d", rank, c.Bias[rank].Len(), gets)
		}
	}
	return nil
}

func (o *Order) validate(ranks int) error {
	if o.Channels < 1 || o.Channels > maxChannels {
		return fmt.Errorf("%d channels, want 1 to %d", o.Channels, maxChannels)
	}
	if o.RanksPerNode < 0 {
		return fmt.Errorf("%d ranks per node", o.RanksPerNode)
	}
	everyRank := make([]int, ranks)
	for rank := range everyRank {
		everyRank[rank] = rank
	}
	for _, ring := range o.Rings {
		if !slices.Equal(slices.Sorted(slices.Values(ring)), everyRank) {
			return fmt.Errorf("ring %v does not list each of %d ranks once", ring, ranks)
		}
	}
	return nil
}

func choose(condition bool, yes, no int) int {
	if condition {
		return yes
	}
	return no
}
