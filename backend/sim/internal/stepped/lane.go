package stepped

import (
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/backend/sim/internal/plan"
	"github.com/goccl/goccl/internal/kernel"
	"github.com/goccl/goccl/internal/schedule"
)

// worker is one rank's state on one channel, shared by its lanes.
type worker struct {
	*run
	channel        *plan.Channel
	channelNumber  int
	rank, position int
	areas          [3][]byte
	scratchStride  int // bytes of one scratch chunk, over all loops

	mu       sync.Mutex
	done     []int // steps finished by each lane, over all slices
	advanced chan struct{}
	spilled  map[spillKey][]byte
}

// spillKey names a slice of an output chunk that the end of the share cuts short.
// It may hold a longer chunk's partial result, which is then kept aside.
type spillKey struct{ chunk, offset int }

func (r *run) startSchedules(rank int) {
	own := r.call.Ranks[rank]
	input := own.Send
	if overlap(input, own.Recv) {
		input = slices.Clone(input) // a schedule may write a chunk before its last read
	}
	for i := range r.call.Channels {
		channel := &r.call.Channels[i]
		shape := channel.Shape()
		w := &worker{run: r, channel: channel, channelNumber: i, rank: rank}
		w.position = (channel.Position(rank) - channel.Position(channel.Rank(0)) + shape.Ranks) % shape.Ranks
		last := schedule.LoopAt(channel.To-channel.From-1, channel.To-channel.From, shape.BlockChunks())
		w.scratchStride = last.From/shape.BlockChunks() + last.ChunkBytes
		w.areas = [3][]byte{input, own.Recv, make([]byte, shape.Scratch*w.scratchStride)}
		w.done = make([]int, len(channel.Lanes(w.position)))
		for lane := range w.done {
			r.lanes.Go(func() error { return w.walk(lane) })
		}
	}
}

func overlap(a, b []byte) bool {
	x, y := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return x < y+uintptr(len(b)) && y < x+uintptr(len(a))
}

// slice is the part of every chunk that one pass over a lane handles.
type slice struct {
	loop         schedule.Loop
	offset, size int
	number       int
}

// walk runs a lane once for each slice of each loop.
func (w *worker) walk(lane int) error {
	share := w.channel.To - w.channel.From
	var (
		s      slice
		buffer []byte
	)
	for s.loop.To < share {
		s.loop = schedule.LoopAt(s.loop.To, share, w.channel.Shape().BlockChunks())
		for s.offset = 0; s.offset < s.loop.ChunkBytes; s.offset += s.size {
			s.size = min(w.SliceBytes, s.loop.ChunkBytes-s.offset)
			buffer = slices.Grow(buffer[:0], s.size)[:s.size]
			for step := range w.channel.Steps(w.position, lane) {
				if err := w.take(lane, step, s, buffer); err != nil {
					return err
				}
				w.announce(lane)
			}
			s.number++
		}
	}
	return nil
}

func (w *worker) take(lane int, step schedule.Step, s slice, buffer []byte) error {
	lanes := w.channel.Lanes(w.position)
	for _, d := range step.After {
		if err := w.await(w.ctx, d.Lane, s.number*lanes[d.Lane].Steps()+d.Step+step.Repeat*d.Stride); err != nil {
			return err
		}
	}
	route := Route{Channel: w.channelNumber, Lane: lanes[lane].Channel}
	var value []byte
	hasPartial := step.Action.Has(schedule.Receive | schedule.Accumulate)
	if step.Action.Has(schedule.Receive) {
		route.From, route.To = w.channel.Rank(step.Sender), w.rank
		n, err := w.link(route).Recv(w.ctx, buffer)
		if err != nil {
			return err
		}
		value = buffer[:n]
	} else if hasPartial {
		value = w.load(step.DstArea, step.DstChunk, s)
	}
	if step.Action.Has(schedule.Read) {
		value = w.read(buffer, step, s, value, hasPartial)
	}
	if step.Action.Has(schedule.Write) {
		w.store(step.DstArea, step.DstChunk, s, value)
	}
	if step.Action.Has(schedule.Send) {
		route.From, route.To = w.rank, w.channel.Rank(step.Receiver)
		return w.link(route).Send(w.ctx, value)
	}
	return w.ctx.Err()
}

// read returns the step's source, reduced with partial if there is one.
func (w *worker) read(buffer []byte, step schedule.Step, s slice, partial []byte, hasPartial bool) []byte {
	src := w.load(step.SrcArea, step.SrcChunk, s)
	result := buffer[:len(src)]
	if hasPartial {
		result = buffer[:min(len(src), len(partial))] // scratch is never short, so one may be longer
	}
	switch {
	case len(result) == 0:
	case step.SrcArea == schedule.In:
		w.call.Reducer.Fold(result, partial, []kernel.Input{{Data: src, Scalar: w.call.Ranks[w.rank].Scalar}})
	case hasPartial:
		w.call.Reducer.Combine(result, src, partial)
	default:
		return src
	}
	return result
}

func (w *worker) load(area schedule.Area, chunk int, s slice) []byte {
	view := w.view(area, chunk, s)
	if area == schedule.Out && len(view) < s.size {
		w.mu.Lock()
		defer w.mu.Unlock()
		if value := w.spilled[spillKey{chunk, s.offset}]; value != nil {
			return value
		}
	}
	return view
}

func (w *worker) store(area schedule.Area, chunk int, s slice, value []byte) {
	view := w.view(area, chunk, s)
	if copy(view, value); len(view) == s.size {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	key := spillKey{chunk, s.offset}
	if delete(w.spilled, key); len(value) > len(view) {
		if w.spilled == nil {
			w.spilled = make(map[spillKey][]byte)
		}
		w.spilled[key] = slices.Clone(value)
	}
}

// view returns a slice of a chunk, which is short or empty at the end of a share.
func (w *worker) view(area schedule.Area, chunk int, s slice) []byte {
	chunks := w.channel.Shape().BlockChunks()
	if area == schedule.Scratch {
		return w.areas[area][chunk*w.scratchStride+s.loop.From/chunks+s.offset:][:s.size]
	}
	start := w.channel.From
	if w.channel.Shape().Size(area) > chunks {
		start += w.channel.Rank(chunk/chunks) * w.call.BlockBytes
	}
	from := s.loop.From + chunk%chunks*s.loop.ChunkBytes + s.offset
	return w.areas[area][start+min(from, s.loop.To) : start+min(from+s.size, s.loop.To)]
}

func (w *worker) announce(lane int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done[lane]++
	if w.advanced != nil {
		close(w.advanced)
		w.advanced = nil
	}
}

// await returns once a lane has finished the step with the given number.
func (w *worker) await(ctx context.Context, lane, step int) error {
	for {
		w.mu.Lock()
		if w.done[lane] > step {
			w.mu.Unlock()
			return nil
		}
		if w.advanced == nil {
			w.advanced = make(chan struct{})
		}
		advanced := w.advanced
		w.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
