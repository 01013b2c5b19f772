package kernel

import (
	"sync"

	"github.com/goccl/goccl/coll/dtype"
)

// hopTable holds one operator's result for every pair of 8-bit floats.
type hopTable [256][256]uint8

// Each table is filled on first use, and takes no memory until then.
var (
	hopTables       [typeCount - dtype.Float8E4M3][least + 1]hopTable
	hopTablesFilled [typeCount - dtype.Float8E4M3][least + 1]sync.Once
)

var opOf = [...]dtype.Op{sum: dtype.Sum, prod: dtype.Prod, greatest: dtype.Max, least: dtype.Min}

func hopTableFor(t dtype.Type, f form) *hopTable {
	table := &hopTables[t-dtype.Float8E4M3][f]
	hopTablesFilled[t-dtype.Float8E4M3][f].Do(func() {
		for a := range table {
			for b := range a + 1 {
				result := uint8(t.Hop(opOf[f], uint64(a), uint64(b)))
				table[a][b], table[b][a] = result, result
			}
		}
	})
	return table
}

//go:norace
func hopFloat8(t dtype.Type, f form, out, a, b []byte) {
	table := hopTableFor(t, f)
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = table[a[i]][b[i]]
	}
}

//go:norace
func scaleFloat8(t dtype.Type, out, x []byte, scalar uint8) {
	products := &hopTableFor(t, prod)[scalar]
	for i, code := range x[:len(out)] {
		out[i] = products[code]
	}
}
