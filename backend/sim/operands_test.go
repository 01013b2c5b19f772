package sim_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
)

// operands is one scheduled call, as all ranks make it.
type operands struct {
	kind        backend.Kind
	typ         dtype.Type
	op          dtype.Op
	ranks, root int
	count       int  // NCCL's
	inPlace     uint // a bit for each rank
	seed        uint64
}

var allOps = []dtype.Op{dtype.Sum, dtype.Prod, dtype.Max, dtype.Min, dtype.Avg, dtype.PreMulSum}

// drawData sets all but the kind, the ranks and the count. Half the time it takes a
// type and an operator whose bits depend on the order.
func (o *operands) drawData(t *rapid.T) {
	types, ops := dtype.Types(), allOps
	if rapid.Bool().Draw(t, "order matters") {
		types, ops = []dtype.Type{dtype.Float32, dtype.BFloat16, dtype.Float16, dtype.Float64}, []dtype.Op{dtype.PreMulSum, dtype.Avg, dtype.Sum}
	}
	o.typ = rapid.SampledFrom(types).Draw(t, "type")
	if o.kind.Reduces() {
		o.op = rapid.SampledFrom(ops).Draw(t, "operator")
	}
	o.inPlace = rapid.OneOf(rapid.Just(uint(0)), rapid.Just(^uint(0)), rapid.Uint()).Draw(t, "in place")
	o.seed = rapid.Uint64().Draw(t, "seed")
}

// hardValues returns mostly full-precision values near 1, whose reduction shows its
// order, with zeros, extremes, NaNs and arbitrary bits among them.
func hardValues(t dtype.Type, count int, seed, stream uint64) []byte {
	const period = 1009 // a prime, so that no chunk looks like another
	r, sign := rand.New(rand.NewPCG(seed, stream)), uint64(1)<<(8*t.Size()-1)
	special := []uint64{0, sign, 1, sign | 1, sign - 1, math.MaxUint64, t.Encode(math.Inf(1)), t.Encode(math.Inf(-1)), t.Encode(math.Inf(1)) - 1}
	values := make([]byte, min(count, period)*t.Size())
	for i := range min(count, period) {
		switch kind := r.IntN(40); {
		case kind == 0:
			t.Store(values, i, special[r.IntN(len(special))])
		case kind == 1 || !t.IsFloat():
			t.Store(values, i, r.Uint64())
		default:
			t.Store(values, i, t.Encode(2*r.NormFloat64()))
		}
	}
	return bytes.Repeat(values, count/period+1)[:count*t.Size()]
}

func (o *operands) blockBytes() int { return o.count * o.typ.Size() }

func (o *operands) input(rank int) []byte {
	if o.kind == backend.ReduceScatter {
		return hardValues(o.typ, o.count*o.ranks, o.seed, uint64(rank))
	}
	return hardValues(o.typ, o.count, o.seed, uint64(rank))
}

func (o *operands) bias(rank int) []byte {
	if o.kind != backend.AllReduceWithBias {
		return nil
	}
	return hardValues(o.typ, o.count, o.seed+1, uint64(rank))
}

func (o *operands) scalar(rank int) []byte { return hardValues(o.typ, 1, o.seed+2, uint64(rank)) }

// buffers returns a rank's input and output, with nil for one that it does not use.
func (o *operands) buffers(rank int) (send, recv []byte) {
	block, inPlace := o.blockBytes(), o.inPlace>>rank&1 == 1
	send, recv = o.input(rank), bytes.Repeat([]byte{0xA5}, block)
	switch {
	case o.kind == backend.Broadcast && rank != o.root:
		send = nil
	case o.kind == backend.Reduce && rank != o.root:
		recv = nil
	case o.kind == backend.AllGather:
		if recv = bytes.Repeat(recv, o.ranks); inPlace {
			copy(recv[rank*block:], send)
			send = recv[rank*block:][:block]
		}
	case inPlace && o.kind == backend.ReduceScatter:
		recv = send[rank*block:][:block]
	case inPlace:
		recv = send
	}
	return send, recv
}

// withBias returns a rank's result after the last hop of AllReduceWithBias, if there is one.
func (o *operands) withBias(rank int, result []byte) []byte {
	bias := o.bias(rank)
	if bias == nil {
		return result
	}
	for i := range o.count {
		o.typ.Store(bias, i, o.typ.Hop(o.op, o.typ.Load(result, i), o.typ.Load(bias, i)))
	}
	return bias
}

// compare checks a rank's buffers after the call.
func (o *operands) compare(rank int, send, recv, want []byte) error {
	if send != nil && o.inPlace>>rank&1 == 0 && !bytes.Equal(send, o.input(rank)) {
		return fmt.Errorf("rank %d's input changed", rank)
	}
	if len(recv) != len(want) {
		return fmt.Errorf("rank %d has %d bytes, want %d", rank, len(recv), len(want))
	}
	if bytes.Equal(recv, want) {
		return nil
	}
	i := 0
	for o.typ.Load(recv, i) == o.typ.Load(want, i) {
		i++
	}
	return fmt.Errorf("rank %d has %#x at element %d, want %#x", rank, o.typ.Load(recv, i), i, o.typ.Load(want, i))
}
