package algo

import "github.com/goccl/goccl/internal/schedule"

// Chunk names chunks of one of a rank's buffers. Numbers wrap around, so -1 is the last.
type Chunk struct {
	area          schedule.Area
	index, stride int
	more, gap     int // chunks after the first, and their distance
	windowed      bool
	from, to      int
}

// In names a chunk of the input, which only an [InPlace] schedule may change.
// In Broadcast and Scatter only the root has an input.
func In(i int) Chunk { return Chunk{area: schedule.In, index: i} }

// Out names a chunk of the output, which may hold partial results on the way.
// In Reduce and Gather only the root has an output.
func Out(i int) Chunk { return Chunk{area: schedule.Out, index: i} }

// Scratch names a chunk of temporary storage.
func Scratch(i int) Chunk { return Chunk{area: schedule.Scratch, index: i} }

// Step makes the chunk's number move by stride with each repeat; see [Lane.Times].
func (c Chunk) Step(stride int) Chunk {
	c.stride = stride
	return c
}

// Span names n chunks, each gap after the one before, which a step moves as one message.
func (c Chunk) Span(n, gap int) Chunk {
	c.more, c.gap = n-1, gap
	return c
}

// Within makes the numbers wrap around in the chunks from one number up to, but not
// including, another, rather than in the whole buffer.
func (c Chunk) Within(from, to int) Chunk {
	c.windowed, c.from, c.to = true, from, to
	return c
}
