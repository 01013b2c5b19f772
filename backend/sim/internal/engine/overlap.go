package engine

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
)

// hostRange is the addresses of a buffer of one of some matched calls.
type hostRange struct {
	from, to uintptr
	call     int
}

func rangeOf(b []byte, call int) hostRange {
	from := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return hostRange{from, from + uintptr(len(b)), call}
}

// keepApart checks that no rank of some matched calls writes Go memory that another
// of them uses. A rank's own buffers have been checked, and devices share no memory.
func (e *Engine) keepApart(c *comm, calls []*match.Call[*op]) bool {
	c.collectOutputs(calls)
	if len(c.outputs) == 0 {
		return true
	}
	slices.SortFunc(c.outputs, func(a, b hostRange) int {
		if a.from == b.from {
			return a.call - b.call
		}
		return cmp.Compare(a.from, b.from)
	})
	for i, output := range c.outputs[1:] {
		if earlier := c.outputs[i]; earlier.to > output.from {
			e.failSharing(calls, earlier, output, true)
			return false
		}
	}
	for i, call := range calls {
		o := call.Owner
		safe := func(input []byte) bool { return len(input) == 0 || e.readsApart(c, calls, rangeOf(input, i)) }
		if o.onHost && (!safe(o.buffers.Send) || !safe(o.buffers.Bias) || slices.ContainsFunc(o.buffers.Sends, func(b []byte) bool { return !safe(b) })) {
			return false
		}
	}
	return true
}

func (c *comm) collectOutputs(calls []*match.Call[*op]) {
	c.outputs = c.outputs[:0]
	for i, call := range calls {
		if o := call.Owner; o.onHost {
			c.addOutput(o.buffers.Recv, i)
			for _, b := range o.buffers.Recvs {
				c.addOutput(b, i)
			}
		}
	}
}

func (c *comm) addOutput(b []byte, call int) {
	if len(b) > 0 {
		c.outputs = append(c.outputs, rangeOf(b, call))
	}
}

// readsApart is keepApart for one input, once the outputs are sorted and disjoint.
func (e *Engine) readsApart(c *comm, calls []*match.Call[*op], input hostRange) bool {
	first, end := 0, len(c.outputs)
	for first < end {
		if middle := (first + end) / 2; c.outputs[middle].to <= input.from {
			first = middle + 1
		} else {
			end = middle
		}
	}
	for ; first < len(c.outputs) && c.outputs[first].from < input.to; first++ {
		if output := c.outputs[first]; calls[output.call].Rank != calls[input.call].Rank {
			e.failSharing(calls, output, input, false)
			return false
		}
	}
	return true
}

func (e *Engine) failSharing(calls []*match.Call[*op], output, other hostRange, otherWrites bool) {
	from, to := max(output.from, other.from), min(output.to, other.to)
	side := func(r hostRange, write bool) diagnose.HostUse {
		return diagnose.HostUse{Call: calls[r.call].Owner.snapshot(), Write: write, From: int(from - r.from), To: int(to - r.from)}
	}
	e.failAll(calls, diagnose.SharedHostMemory(side(output, true), side(other, otherWrites)))
}
