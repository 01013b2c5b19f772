package sim_test

import (
	"math/rand/v2"
	"slices"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/internal/schedule"
)

// generator makes a random right schedule. It writes one sequence of steps for all
// ranks, deals them out to lanes, and orders conflicting steps with After.
//
// For a symmetric schedule it plans the first block only, and files each step under
// rank 0 as that rank would see it; every rank then takes every step, rotated.
type generator struct {
	*rand.Rand
	shape     schedule.Shape
	symmetric bool
	lanes     int // on each rank; lane i uses channel i

	steps   map[[2]int][]plannedStep // by rank and lane
	touched map[place][]int          // by lane, the steps up to the last that used the place
	busy    map[place]bool
}

// place is a chunk on a rank.
type place struct {
	rank  int
	area  schedule.Area
	index int
}

type plannedStep struct {
	take     func(l *algo.Lane, src, dst algo.Chunk)
	from, to int // relative to the rank
	src, dst place
	after    [][2]int // lane and step
}

func randomSchedule(shape schedule.Shape, symmetric bool, lanes int, seed uint64) (*algo.Schedule, error) {
	g := generator{
		Rand: rand.New(rand.NewPCG(seed, 0)), shape: shape, symmetric: symmetric, lanes: lanes,
		steps: make(map[[2]int][]plannedStep), touched: make(map[place][]int), busy: make(map[place]bool),
	}
	columns := shape.Chunks
	if symmetric {
		columns /= shape.Ranks
	}
	for _, column := range g.Perm(columns) {
		g.planColumn(column)
	}
	return algo.Build(algo.Spec{Name: g.shape.Name, Collective: g.shape.Collective, Ranks: g.shape.Ranks, Root: g.shape.Root, Chunks: g.shape.Chunks, Scratch: g.shape.Scratch}, g.program)
}

func (g *generator) planColumn(column int) {
	perBlock := g.shape.BlockChunks()
	holders, chunk := g.Perm(g.shape.Ranks), column
	switch g.shape.Collective {
	case algo.Broadcast:
		g.spread(place{g.shape.Root, schedule.In, column}, holders, column)
		return
	case algo.AllGather:
		g.spread(place{column / perBlock, schedule.In, column % perBlock}, holders, column)
		return
	case algo.Reduce:
		holders = []int{g.shape.Root}
	case algo.ReduceScatter:
		holders, chunk = []int{column / perBlock}, column%perBlock
	}
	// Each group of holders gets a reduction in an order of its own.
	for group := range slices.Chunk(holders, max(len(holders)/(1+g.IntN(3)), 1)) {
		result := g.reduce(column)
		g.spread(result, group, chunk)
		g.release(result)
	}
}

// reduce merges all inputs of a column, and returns the result's place, which is not in an output.
func (g *generator) reduce(column int) place {
	var parts []place
	for rank := range g.shape.Ranks {
		parts = append(parts, place{rank, schedule.In, column})
	}
	for len(parts) > 1 || parts[0].area == schedule.Out {
		g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		var merged place
		switch a := parts[0]; {
		case len(parts) == 1 || g.IntN(4) == 0:
			merged, parts = g.temporary(g.IntN(g.shape.Ranks)), parts[1:]
			g.move(a, merged)
			g.release(a)
		case a.rank != parts[1].rank:
			merged, parts = g.relay(parts)
		case parts[1].area != schedule.In:
			merged, parts = parts[1], parts[2:]
			g.add(g.IntN(g.lanes), a.rank, plannedStep{take: (*algo.Lane).Reduce, src: a, dst: merged})
			g.release(a)
		default:
			continue
		}
		parts = append(parts, merged)
	}
	return parts[0]
}

// relay passes a partial result through the ranks of two or more leading parts.
func (g *generator) relay(parts []place) (merged place, rest []place) {
	lane, last := g.IntN(g.lanes), 1
	g.add(lane, parts[0].rank, plannedStep{take: sendOnly, to: parts[1].rank, src: parts[0]})
	for ; last+1 < len(parts) && parts[last+1].rank != parts[last].rank && g.IntN(2) == 0; last++ {
		relay := func(l *algo.Lane, src, _ algo.Chunk) { l.RecvReduceSend(src) }
		g.add(lane, parts[last].rank, plannedStep{take: relay, from: parts[last-1].rank, to: parts[last+1].rank, src: parts[last]})
	}
	for _, p := range parts[:last+1] {
		g.release(p)
	}
	merged = g.temporary(parts[last].rank)
	g.add(lane, merged.rank, plannedStep{take: (*algo.Lane).RecvReduceCopy, from: parts[last-1].rank, src: parts[last], dst: merged})
	return merged, parts[last+1:]
}

// spread copies a result to a chunk of the holders' outputs, each from any earlier copy.
func (g *generator) spread(result place, holders []int, chunk int) {
	copies := []place{result}
	for _, rank := range holders {
		dst := place{rank, schedule.Out, chunk}
		g.move(copies[g.IntN(len(copies))], dst)
		g.busy[g.filed(dst)], copies = true, append(copies, dst)
	}
}

func sendOnly(l *algo.Lane, src, _ algo.Chunk) { l.Send(src) }

func (g *generator) move(src, dst place) {
	lane := g.IntN(g.lanes)
	if src.rank == dst.rank {
		g.add(lane, src.rank, plannedStep{take: (*algo.Lane).Copy, src: src, dst: dst})
		return
	}
	g.add(lane, src.rank, plannedStep{take: sendOnly, to: dst.rank, src: src})
	g.add(lane, dst.rank, plannedStep{take: func(l *algo.Lane, _, dst algo.Chunk) { l.Recv(dst) }, from: src.rank, dst: dst})
}

// temporary takes a free chunk: scratch, or any chunk of the output that is not final yet.
func (g *generator) temporary(rank int) place {
	p := place{rank, schedule.Out, g.IntN(g.shape.Size(schedule.Out))}
	if g.busy[g.filed(p)] || g.IntN(2) == 0 || g.shape.Collective == algo.Reduce && rank != g.shape.Root {
		for p.area, p.index = schedule.Scratch, 0; g.busy[g.filed(p)]; {
			p.index++
		}
		g.shape.Scratch = max(g.shape.Scratch, p.index+1)
	}
	g.busy[g.filed(p)] = true
	return p
}

func (g *generator) release(p place) { delete(g.busy, g.filed(p)) }

// rotated returns the place that corresponds to p some ranks on.
func (g *generator) rotated(p place, by int) place {
	if p.rank += by; p.area != schedule.Scratch && g.shape.Size(p.area) == g.shape.Chunks {
		p.index = (p.index + (by+g.shape.Ranks)*g.shape.Chunks/g.shape.Ranks) % g.shape.Chunks
	}
	return p
}

func (g *generator) filed(p place) place {
	if g.symmetric {
		return g.rotated(p, -p.rank)
	}
	return p
}

func (g *generator) add(lane, rank int, s plannedStep) {
	s.from, s.to, s.src, s.dst = s.from-rank, s.to-rank, g.filed(s.src), g.filed(s.dst)
	key := [2]int{g.filed(place{rank: rank}).rank, lane}
	for _, p := range []place{s.src, s.dst} {
		if p.area == schedule.In {
			continue
		}
		if g.touched[p] == nil {
			g.touched[p] = make([]int, g.lanes)
		}
		for other, steps := range g.touched[p] {
			if other != lane && steps > 0 {
				s.after = append(s.after, [2]int{other, steps - 1})
			}
		}
		g.touched[p][lane] = len(g.steps[key]) + 1
	}
	g.steps[key] = append(g.steps[key], s)
}

func (g *generator) program(p *algo.Rank) {
	filedUnder := g.filed(place{rank: p.ID}).rank
	chunk := func(at place) algo.Chunk {
		at = g.rotated(at, p.ID-filedUnder)
		return [...]func(int) algo.Chunk{algo.In, algo.Out, algo.Scratch}[at.area](at.index)
	}
	lanes := make([]*algo.Lane, g.lanes)
	for i := range lanes {
		lanes[i] = p.Lane(0, 0).Channel(i)
	}
	for i, l := range lanes {
		for _, s := range g.steps[[2]int{filedUnder, i}] {
			for _, d := range s.after {
				l.After(lanes[d[0]], d[1], 0)
			}
			s.take(l.From(p.ID+s.from, 0).To(p.ID+s.to, 0), chunk(s.src), chunk(s.dst))
		}
	}
}
