package before

import "math/bits"

// Unheard is the ranks from which no path leads to any step of some rank.
type Unheard struct{ Count, First int }

// Unheard returns for each rank the others whose start may come after its end.
// It returns false if that is beyond the budget.
func (g *Graph) Unheard(b *Budget) ([]Unheard, bool) {
	const wordBits = 32
	ranks := g.program.Shape().Ranks
	f, wanted := g.newFlow(g.order, true), (ranks+wordBits-1)/wordBits
	if !b.spend(f.work(wanted)) {
		return nil, false
	}
	width := f.width(wanted)
	unheard := make([]Unheard, ranks)
	words, heard := make([]uint32, width*f.rows), make([]uint32, width*ranks)
	for first := 0; first < ranks; first += width * wordBits {
		add := func(set []uint32, rank int) {
			if bit := rank - first; 0 <= bit && bit < width*wordBits {
				set[bit/wordBits] |= 1 << (bit % wordBits)
			}
		}
		clear(heard)
		f.pass(words, joinSets, func(step int32, set []uint32) {
			lane := g.Lane(step)
			rank := g.program.Rank(lane)
			if add(set, rank); step+1 == g.program.FirstStep(lane+1) {
				joinSets(heard[rank*width:], set)
			}
		})
		for rank := range unheard {
			set := heard[rank*width:][:width]
			add(set, rank)
			for i, word := range set {
				from := first + i*wordBits
				unheard[rank].add(from, ^word&uint32(uint64(1)<<max(0, min(wordBits, ranks-from))-1))
			}
		}
	}
	return unheard, true
}

func (u *Unheard) add(from int, ranks uint32) {
	if u.Count == 0 && ranks != 0 {
		u.First = from + bits.TrailingZeros32(ranks)
	}
	u.Count += bits.OnesCount32(ranks)
}

func joinSets(dst, src []uint32) {
	dst = dst[:len(src)]
	for i, word := range src {
		dst[i] |= word
	}
}
