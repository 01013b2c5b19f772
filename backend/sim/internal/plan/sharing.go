package plan

import (
	"cmp"
	"slices"
	"unsafe"
)

// Range is the addresses of one rank's buffer.
type Range struct {
	From, To uintptr
	Rank     int // its place in the call
}

func rangeOf(b []byte, rank int) Range {
	from := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return Range{from, from + uintptr(len(b)), rank}
}

// Overlap is an output that another rank reads or writes.
type Overlap struct {
	Output, Other Range
	OtherWrites   bool
}

// Sharing finds ranks that were given the same memory. The zero value is ready, and keeps its storage.
type Sharing struct{ outputs []Range }

// Find returns an overlap between ranks, if there is one. A rank's own buffers have been checked.
func (s *Sharing) Find(ranks []*Buffers) (Overlap, bool) {
	s.outputs = s.outputs[:0]
	for rank, b := range ranks {
		s.addOutput(b.Recv, rank)
		for _, recv := range b.Recvs {
			s.addOutput(recv, rank)
		}
	}
	s.sort()
	for i := 1; i < len(s.outputs); i++ {
		if s.outputs[i-1].To > s.outputs[i].From {
			return Overlap{s.outputs[i-1], s.outputs[i], true}, true
		}
	}
	for rank, b := range ranks {
		input, at := b.Send, s.writerOf(b.Send, rank)
		if at < 0 && b.Bias != nil {
			input, at = b.Bias, s.writerOf(b.Bias, rank)
		}
		for i := 0; at < 0 && i < len(b.Sends); i++ {
			input, at = b.Sends[i], s.writerOf(b.Sends[i], rank)
		}
		if at >= 0 {
			return Overlap{s.outputs[at], rangeOf(input, rank), false}, true
		}
	}
	return Overlap{}, false
}

func (s *Sharing) addOutput(b []byte, rank int) {
	if len(b) > 0 {
		s.outputs = append(s.outputs, rangeOf(b, rank))
	}
}

// sort is stable, and for few ranks avoids a call for each comparison.
func (s *Sharing) sort() {
	const few = 16
	o := s.outputs
	if len(o) > few {
		slices.SortFunc(o, func(a, b Range) int { return cmp.Or(cmp.Compare(a.From, b.From), a.Rank-b.Rank) })
		return
	}
	for i := 1; i < len(o); i++ {
		for j := i; j > 0 && o[j-1].From > o[j].From; j-- {
			o[j-1], o[j] = o[j], o[j-1]
		}
	}
}

// writerOf returns the index of another rank's output that overlaps an input, or -1.
func (s *Sharing) writerOf(input []byte, rank int) int {
	r := rangeOf(input, rank)
	first, end := 0, len(s.outputs)
	for first < end {
		if middle := (first + end) / 2; s.outputs[middle].To <= r.From {
			first = middle + 1
		} else {
			end = middle
		}
	}
	for ; len(input) > 0 && first < len(s.outputs) && s.outputs[first].From < r.To; first++ {
		if s.outputs[first].Rank != rank {
			return first
		}
	}
	return -1
}
