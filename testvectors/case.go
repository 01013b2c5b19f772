package testvectors

import "github.com/goccl/goccl/coll/dtype"

// Collective is the name of a call in package coll.
type Collective string

// The collectives that a [Case] can hold.
const (
	AllReduce         Collective = "AllReduce"
	AllReduceWithBias Collective = "AllReduceWithBias"
	Reduce            Collective = "Reduce"
	ReduceScatter     Collective = "ReduceScatter"
	Broadcast         Collective = "Broadcast"
	AllGather         Collective = "AllGather"
	Gather            Collective = "Gather"
	Scatter           Collective = "Scatter"
	AllToAll          Collective = "AllToAll"
	AllToAllV         Collective = "AllToAllV"
)

// A Case is one collective call on all ranks, with its result.
type Case struct {
	Name       string // unique
	Collective Collective
	Type       dtype.Type
	Op         dtype.Op // zero where the collective only moves data
	Ranks      int
	Root       int

	// Order holds the settings that give these Outputs. It is nil where every
	// order of hops, fused or not, gives the same bits.
	Order *Order

	// Counts[from][to] is how many elements AllToAllV moves between two ranks.
	// Inputs and Outputs hold a rank's parts end to end, in peer order.
	Counts [][]int

	// These are indexed by rank. A buffer that its rank does not use is empty.
	Scalars []uint64 // bit patterns; PreMulSum only
	Bias    []Buffer // AllReduceWithBias only
	Inputs  []Buffer
	Outputs []Buffer

	_ struct{}
}

// Order fixes how a reduction groups its operands, under NCCL's Simple protocol.
type Order struct {
	Tree         bool    `json:"tree"`           // AllReduce runs on the double binary tree, not on rings
	Channels     int     `json:"channels"`       // at least 1
	Rings        [][]int `json:"rings"`          // channel c uses Rings[c%len(Rings)]; none means rank order
	RanksPerNode int     `json:"ranks_per_node"` // 0 means all on one node
	Fused        bool    `json:"fused"`          // PreMulSum and Avg round a multiply and an add once

	_ struct{}
}

// A Buffer is a sequence of elements, kept as repeating runs until it is needed.
type Buffer struct {
	elementType dtype.Type
	length      int
	runs        []run
}

// run is count elements that cycle through pattern.
type run struct {
	count   int
	pattern []uint64
}

// Len returns the number of elements.
func (b Buffer) Len() int { return b.length }

// Bytes returns the elements in a new slice.
func (b Buffer) Bytes() []byte {
	size := b.elementType.Size()
	all := make([]byte, b.length*size)
	rest := all
	for _, r := range b.runs {
		part := rest[:r.count*size]
		for i, bits := range r.pattern {
			b.elementType.Store(part, i, bits)
		}
		for filled := len(r.pattern) * size; filled < len(part); filled *= 2 {
			copy(part[filled:], part[:filled])
		}
		rest = rest[len(part):]
	}
	return all
}
