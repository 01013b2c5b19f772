package kernel

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/goccl/goccl/coll/dtype"
)

// benchSizes are bytes in each operand. The largest outgrows the caches.
var benchSizes = []int{8, 16, 128, 4 << 10, 16 << 20}

const benchTile = 16 << 10

// runTiled times use over the inputs, a tile at a time. Its rate counts bytes read.
func runTiled(b *testing.B, pattern []byte, scalar uint64, size int, use func(dst []byte, inputs []Input)) {
	b.Helper()
	var whole, tile [MaxInputs]Input
	for i := range whole {
		whole[i] = Input{bytes.Repeat(pattern[i*64:][:benchTile], size/benchTile+1)[:size], scalar}
	}
	dst := make([]byte, size)
	b.SetBytes(int64(MaxInputs * size))
	if size <= benchTile {
		for b.Loop() {
			use(dst, whole[:])
		}
		return
	}
	for b.Loop() {
		for from := 0; from < size; from += benchTile {
			for i := range tile {
				tile[i] = Input{whole[i].Data[from:], scalar}
			}
			use(dst[from:from+benchTile], tile[:])
		}
	}
}

// BenchmarkFold folds eight inputs. Its peer copies each of them to the destination.
// PreMulSum runs as an Avg over 7 ranks, and over 8, where the scalar is a power of two.
func BenchmarkFold(b *testing.B) {
	for _, size := range benchSizes {
		b.Run(fmt.Sprintf("%dB/copy", size), func(b *testing.B) {
			runTiled(b, make([]byte, 2*benchTile), 0, size, func(dst []byte, inputs []Input) {
				for i := range inputs {
					copy(dst, inputs[i].Data)
				}
			})
		})
		for _, impl := range implementations() {
			for _, r := range reductions() {
				run := func(suffix string, ranks int) {
					b.Run(fmt.Sprintf("%dB/%s/%v%s", size, impl.name, r, suffix), func(b *testing.B) {
						random, reducer := newSource(r.typ), r.on(impl)
						pattern := elements(r.typ, 2*benchTile, func(int) uint64 { return r.typ.Encode(4 * random.NormFloat64()) })
						runTiled(b, pattern, r.typ.AvgScalar(ranks), size, func(dst []byte, inputs []Input) { reducer.Fold(dst, nil, inputs) })
					})
				}
				run("", 7)
				if r.fused && r.typ.Size() == 2 {
					run("By8", 8)
				}
			}
		}
	}
}

func BenchmarkDivide(b *testing.B) {
	for _, typ := range []dtype.Type{dtype.Int8, dtype.Int32, dtype.Int64} {
		b.Run(typ.String(), func(b *testing.B) {
			sums := elements(typ, benchTile/typ.Size(), newSource(typ).element)
			work := make([]byte, len(sums))
			b.SetBytes(benchTile)
			for b.Loop() {
				copy(work, sums)
				For(typ, dtype.Sum, false).Divide(work, 7)
			}
		})
	}
}

// BenchmarkCopyUncached writes one cached tile all over a destination that outgrows the caches.
func BenchmarkCopyUncached(b *testing.B) {
	dst, tile := bytes.Repeat([]byte{1}, 128<<20), make([]byte, benchTile)
	for _, peer := range []struct {
		name string
		copy func(dst, src []byte)
	}{{"copy", func(dst, src []byte) { copy(dst, src) }}, {Name(), CopyUncached}} {
		b.Run(peer.name, func(b *testing.B) {
			b.SetBytes(int64(len(dst)))
			for b.Loop() {
				for from := 0; from < len(dst); from += benchTile {
					peer.copy(dst[from:], tile)
				}
				Fence()
			}
		})
	}
}

// BenchmarkFoldTo is one core's half of an all-reduce on eight ranks, in the caches and beyond them.
func BenchmarkFoldTo(b *testing.B) {
	for _, size := range []int{512 << 10, 8 << 20} {
		for _, typ := range []dtype.Type{dtype.Float32, dtype.Float16, dtype.BFloat16, dtype.Float8E4M3, dtype.Float8E5M2} {
			b.Run(fmt.Sprintf("%dB/%v", size, typ), func(b *testing.B) {
				random := newSource(typ)
				pattern := elements(typ, 2*benchTile, func(int) uint64 { return typ.Encode(random.NormFloat64()) })
				all, from := make([]byte, MaxOutputs*size), 0
				runTiled(b, pattern, 0, size, func(_ []byte, inputs []Input) {
					var outs [MaxOutputs][]byte
					for i := range outs {
						outs[i] = all[i*size+from:][:benchTile]
					}
					For(typ, dtype.Sum, false).FoldTo(outs[:], nil, inputs, size > 1<<20)
					from = (from + benchTile) % size
				})
				Fence()
			})
		}
	}
}
