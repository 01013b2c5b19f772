package algo

import "math/bits"

// A pairing gives a member's partner in one step of a butterfly of a power of two of
// members, and says which of the two keeps the upper half of what they share.
type pairing func(member, step, members int) (partner int, upper bool)

func xorPairing(member, step, _ int) (int, bool) { return member ^ 1<<step, member>>step&1 == 1 }

// butterfly is one rank's view of the largest power of two of the ranks. Each of the first
// ranks stands in for the one after it, until no rank is left over.
type butterfly struct {
	*Lane
	pair                   pairing
	member, members, extra int
}

func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

func (b butterfly) steps() int { return bits.Len(uint(b.members)) - 1 }

// meet turns the lane to the partner of a step.
func (b butterfly) meet(step int) (upper bool) {
	partner, upper := b.pair(b.member, step, b.members)
	rank := partner + min(partner, b.extra)
	b.From(rank, 0).To(rank, 0)
	return upper
}

// folded builds an AllReduce from one for a power of two of ranks, which finds its data in
// the given area. The other ranks hand in their data first, and get the result last.
func folded(spec Spec, pair pairing, allReduce func(b butterfly, data func(int) Chunk)) (*Schedule, error) {
	members := floorPowerOfTwo(spec.Ranks)
	extra := spec.Ranks - members
	in, out := In(0).Span(spec.Chunks, 1), Out(0).Span(spec.Chunks, 1)
	return spec.build(func(p *Rank) {
		r := p.ID
		b := butterfly{p.Lane(r^1, r^1), pair, max(r/2, r-extra), members, extra}
		switch {
		case r >= 2*extra:
			allReduce(b, In)
		case r%2 == 1:
			b.Phase("fold").Send(in)
			b.Phase("unfold").Recv(out)
		default:
			b.Phase("fold").RecvReduceCopy(in, out)
			allReduce(b, Out)
			b.Phase("unfold").To(r+1, 0).Send(out)
		}
	})
}
