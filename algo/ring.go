package algo

import (
	"fmt"
	"slices"
)

// Ring is NCCL's ring, in which each rank sends to the next.
//
// AllReduce takes 2(n-1) steps and 2fM bytes, and ReduceScatter and AllGather half of that.
// Reduce and Broadcast pass all M bytes along n-1 links; [Chain] pipelines them. The order
// is that of runRing in NCCL 2.30.7's src/device: a reduction starts at the rank after
// the one that owns its result.
func Ring(p Params) (*Schedule, error) { return rings("ring", p, circle{direction: 1}) }

// BidirectionalRing runs [Ring] forward on half of the data and backward on the rest,
// on two channels. It has the same steps and bytes, over twice the links.
func BidirectionalRing(p Params) (*Schedule, error) {
	return rings("bidirectional-ring", p, circle{direction: 1}, circle{direction: -1})
}

// Rings returns a [Ring] with a channel, and an equal share of the data, for each order
// of the ranks. An empty order, like none at all, is 0, 1, 2 and so on.
func Rings(orders ...[]int) Algorithm {
	circles := slices.Repeat([]circle{{direction: 1}}, max(1, len(orders)))
	for i, order := range orders {
		if len(order) == 0 {
			continue
		}
		positions := slices.Repeat([]int{-1}, len(order))
		for position, rank := range order {
			if rank < 0 || rank >= len(order) || positions[rank] >= 0 {
				return func(Params) (*Schedule, error) {
					return nil, fmt.Errorf("algo: rings: order %d has rank %d, want each of 0 to %d once", i, rank, len(order)-1)
				}
			}
			positions[rank] = position
		}
		circles[i].order, circles[i].positions = slices.Clone(order), positions
	}
	return func(p Params) (*Schedule, error) { return rings("rings", p, circles...) }
}

// circle is an order of the ranks: a listed one, or else rank order, up or down.
type circle struct {
	order, positions []int
	direction        int
}

func (c circle) position(rank int) int {
	if c.order == nil {
		return rank * c.direction
	}
	return c.positions[rank]
}

func (c circle) rank(position int) int {
	if n := len(c.order); n > 0 {
		return c.order[(position%n+n)%n]
	}
	return position * c.direction
}

func rings(name string, params Params, circles ...circle) (*Schedule, error) {
	spec, err := params.spec(name, AllReduce, Reduce, ReduceScatter, Broadcast, AllGather)
	if err != nil {
		return nil, err
	}
	c, n, runs := spec.Collective, spec.Ranks, 0
	for i, o := range circles {
		if o.order != nil && len(o.order) != n {
			return nil, spec.unsupported("order %d has %d ranks, not %d", i, len(o.order), n)
		}
		if runs += 5; o.order != nil && c.Blocked() {
			runs += n
		}
	}
	if err := spec.needRoomFor(runs); err != nil {
		return nil, err
	}
	if spec.Chunks = len(circles); !c.Rooted() {
		spec.Chunks *= n
	}
	return spec.build(func(p *Rank) {
		for channel, o := range circles {
			at := o.position(p.ID)
			l := p.Lane(o.rank(at-1), o.rank(at+1)).Channel(channel)
			if c.Rooted() {
				passAlong(l, spec, (at-o.position(spec.Root)+n)%n, channel, 1)
				continue
			}
			if c == AllReduce { // any rank may own any chunk, so they go by position
				o = circle{direction: 1}
			}
			ringLane{l, o, at, n, channel, len(circles)}.run(c)
		}
	})
}

// ringLane is one rank's part of one channel's ring.
type ringLane struct {
	*Lane
	owners            circle
	at, ranks         int
	channel, channels int
}

func (l ringLane) run(c Collective) {
	if c == AllGather {
		l.Copy(In(l.channel), Out(l.chunk(0)))
		l.Send(In(l.channel))
	} else {
		l.Send(In(l.chunk(1)))
		l.relay(l.RecvReduceSend, In, 2)
	}
	switch c {
	case ReduceScatter:
		l.RecvReduceCopy(In(l.chunk(0)), Out(l.channel))
		return
	case AllReduce:
		l.RecvReduceCopySend(In(l.chunk(0)), Out(l.chunk(0)))
	}
	l.relay(l.RecvCopySend, Out, 1)
	l.Recv(Out(l.chunk(-1)))
}

// chunk returns the channel's chunk of the block whose owner is some places behind.
func (l ringLane) chunk(behind int) int { return l.owners.rank(l.at-behind)*l.channels + l.channel }

// relay takes a step for each of n-2 blocks, from some places behind and on backward.
func (l ringLane) relay(step func(Chunk), area func(int) Chunk, behind int) {
	if l.owners.order == nil {
		l.Times(l.ranks - 2)
		step(area(l.chunk(behind)).Step(-l.owners.direction * l.channels))
		return
	}
	for i := range l.ranks - 2 {
		step(area(l.chunk(behind + i)))
	}
}
