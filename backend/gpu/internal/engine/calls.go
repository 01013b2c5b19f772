package engine

import (
	"cmp"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/library"
	"github.com/goccl/goccl/backend/gpu/internal/native"
	"github.com/goccl/goccl/coll/dtype"
)

var functions = [...]native.Func{
	backend.AllReduce: native.AllReduce, backend.AllReduceWithBias: native.AllReduceWithBias, backend.Reduce: native.Reduce,
	backend.ReduceScatter: native.ReduceScatter, backend.Broadcast: native.Broadcast, backend.AllGather: native.AllGather,
	backend.Gather: native.Gather, backend.Scatter: native.Scatter, backend.AllToAll: native.AlltoAll,
	backend.AllToAllV: native.AllToAllv, backend.Send: native.Send, backend.Recv: native.Recv, backend.Barrier: native.AllReduce,
	backend.PutSignal: native.PutSignal, backend.Signal: native.Signal, backend.WaitSignal: native.WaitSignal,
}

// The places of a data call's arguments in an op.
const (
	argSend = iota
	argRecv
	argCount
	argType
	argOp
	argPeer
	argStream
)

// addGroup adds calls that communicate.
func (b *builder) addGroup(calls []backend.Call) *backend.Error {
	t := b.task
	if t.calls = t.inline.calls[:0]; len(calls) > 1 {
		t.calls = make([]native.Op, 0, len(calls))
	}
	for i := range calls {
		if err := b.noteCall(&calls[i]); err != nil {
			return err
		}
	}
	// NCCL leaves the launches of a one-rank communicator unordered across streams.
	b.forLoneRanks(&t.before, native.StreamWaitEvent)
	if err := b.setStages(); err != nil {
		return err
	}
	// Gather, Scatter and the all-to-alls share the queues of Send and Recv. Putting them
	// first keeps the two apart, in whichever order each rank lists them.
	for _, pairwise := range [...]bool{false, true} {
		for i := range calls {
			if call := &calls[i]; call.Kind.Pairwise() == pairwise {
				if err := b.addCall(call); err != nil {
					return err
				}
			}
		}
	}
	b.strikeStages()
	b.forLoneRanks(&t.after, native.EventRecord)
	return nil
}

func (b *builder) forLoneRanks(ops *[]native.Op, f native.Func) {
	for _, p := range b.task.parts {
		for _, c := range p.conns {
			if c.order != nil {
				*ops, p.uses = append(*ops, p.gpu.op(f, c.order.event, p.lead())), with(p.uses, &c.order.resource)
			}
		}
	}
}

func (b *builder) noteCall(call *backend.Call) *backend.Error {
	p, err := b.admit(call)
	if err != nil {
		return err
	}
	if int(call.Kind) >= len(functions) {
		return b.engine.lib.Lacks(call.Kind.String())
	}
	if call.Kind == backend.Barrier {
		b.stageOf(p).scratch = true
	}
	err = cmp.Or(b.note(p, &call.Send, false), b.note(p, &call.Recv, true), b.note(p, &call.Bias, false), b.note(p, &call.DeviceScalar, false))
	for i := range call.Sends {
		err = cmp.Or(err, b.note(p, &call.Sends[i], false), b.note(p, &call.Recvs[i], true))
	}
	return err
}

// wireType returns the type that the library is told. Moved 8-bit floats go as bytes,
// which every version and device takes.
func wireType(call *backend.Call) uint64 {
	if call.Type == 0 || call.Kind.Pairwise() && call.Count == 0 || library.IsFloat8(call.Type) && !call.Kind.Reduces() {
		return native.Uint8
	}
	return library.TypeNumber(call.Type)
}

func (b *builder) addCall(call *backend.Call) *backend.Error {
	c, lib := call.Conn.(*conn), b.engine.lib
	p := b.task.parts[b.indexOf(c.gpu)]
	send, recv := b.input(p, &call.Send), b.output(p, &call.Recv)
	op := native.Op{Func: functions[call.Kind], Device: c.gpu.binding, Comm: c.comm, Args: native.Args{
		// NCCL's debug modes refuse null for the buffer that is unused off the root.
		argSend: cmp.Or(send.address, recv.address), argRecv: cmp.Or(recv.address, send.address),
		argCount: uint64(call.Count), argType: wireType(call), argPeer: uint64(call.Peer), argStream: call.Stream.(*stream).handle,
	}}
	switch kind := call.Kind; {
	case kind.Reduces():
		return b.addReduction(p, call, op, send, recv)
	case kind == backend.Barrier:
		scratch := b.stageOf(p).scratchAddress()
		op.Args[argSend], op.Args[argRecv], op.Args[argCount], op.Args[argOp] = scratch, scratch, 1, native.Max
	case kind == backend.AllToAllV:
		b.addAllToAllV(p, call, op)
		return nil
	case kind == backend.AllToAll && c.size == 1: // some releases of RCCL hang in that
		op.Func = native.AllGather
	case kind == backend.PutSignal:
		w, err := c.target(call)
		if err != nil {
			return err
		}
		op.Args[argRecv], op.Args[argOp] = w.handle, uint64(call.WindowOffset)
		if call.Count == 0 { // NCCL wants a source even then
			op.Func = native.Signal
		}
	case !lib.Has(op.Func) && !kind.Pairwise():
		b.addExchange(call, op)
		return nil
	}
	return b.addOp(op)
}

func (b *builder) addOp(op native.Op) *backend.Error {
	b.task.calls = append(b.task.calls, op)
	return b.engine.lib.Require(op.Func)
}

func (b *builder) addReduction(p *part, call *backend.Call, op native.Op, send, recv span) *backend.Error {
	c, lib := call.Conn.(*conn), b.engine.lib
	op.Args[argOp] = library.OpNumber(call.Op)
	if call.Kind == backend.AllReduceWithBias {
		op.Args[argPeer] = b.input(p, &call.Bias).address
	} else if c.size == 1 {
		// NCCL's scaling kernel for one rank refuses 8-bit floats, and has dropped tails.
		if (call.Op == dtype.Avg || call.Op == dtype.PreMulSum) && library.IsFloat8(call.Type) {
			return b.addScaling(p, call, send, recv)
		}
		if call.Op == dtype.Avg {
			op.Args[argOp] = native.Sum
		}
	}
	if call.Op != dtype.PreMulSum {
		return b.addOp(op)
	}
	create := c.gpu.commOp(native.RedOpCreatePreMulSum, c.comm, call.Scalar, op.Args[argType], native.ScalarOnHost)
	if call.DeviceScalar.Size > 0 {
		create.Args[0], create.Args[2] = b.input(p, &call.DeviceScalar).address, native.ScalarOnDevice
	}
	b.task.calls = append(b.task.calls, create, op, c.gpu.commOp(native.RedOpDestroy, c.comm))
	return cmp.Or(lib.Require(create.Func), lib.Require(op.Func), lib.Require(native.RedOpDestroy))
}

// addTransfer adds a Send or a Recv with the communicator, type and stream of op.
func (b *builder) addTransfer(op native.Op, f native.Func, address, count uint64, peer int) {
	op.Func, op.Args[argSend], op.Args[argRecv], op.Args[argCount], op.Args[argPeer] = f, address, address, count, uint64(peer)
	if count == 0 {
		op.Args[argType] = native.Uint8
	}
	b.task.calls = append(b.task.calls, op)
}

// addExchange composes Gather, Scatter or AllToAll of the transfers that NCCL makes for them.
func (b *builder) addExchange(call *backend.Call, op native.Op) {
	c, send, recv, count := call.Conn.(*conn), op.Args[argSend], op.Args[argRecv], op.Args[argCount]
	switch call.Kind {
	case backend.Gather:
		b.addTransfer(op, native.Send, send, count, call.Peer)
	case backend.Scatter:
		b.addTransfer(op, native.Recv, recv, count, call.Peer)
	}
	if call.Kind.Rooted() && c.rank != call.Peer {
		return
	}
	for peer := range c.size {
		offset := uint64(peer * call.Count * call.Type.Size())
		if call.Kind != backend.Gather {
			b.addTransfer(op, native.Send, send+offset, count, peer)
		}
		if call.Kind != backend.Scatter {
			b.addTransfer(op, native.Recv, recv+offset, count, peer)
		}
	}
}

func (b *builder) addAllToAllV(p *part, call *backend.Call, op native.Op) {
	ranks, size := len(call.Sends), uint64(max(call.Type.Size(), 1))
	// RCCL's four arrays, with addresses in place of offsets for now.
	table := make([]uint64, 4*ranks)
	sendCounts, sends, recvCounts, recvs := table[:ranks], table[ranks:2*ranks], table[2*ranks:3*ranks], table[3*ranks:]
	for peer := range ranks {
		send, recv := b.input(p, &call.Sends[peer]), b.output(p, &call.Recvs[peer])
		sendCounts[peer], sends[peer] = uint64(send.size)/size, send.address
		recvCounts[peer], recvs[peer] = uint64(recv.size)/size, recv.address
	}
	switch {
	case ranks == 1 && sendCounts[0] == 0:
		return
	case ranks == 1: // some releases of RCCL hang in that
		op.Func, op.Args[argSend], op.Args[argRecv], op.Args[argCount] = native.AllGather, sends[0], recvs[0], sendCounts[0]
	case b.engine.lib.Has(op.Func):
		op.Args[argSend], op.Args[argRecv] = toOffsets(sends, size), toOffsets(recvs, size)
		op.Args[argCount], op.Args[argOp] = native.Append(&b.task.data, table...), uint64(ranks)
	default:
		for peer := range ranks {
			b.addTransfer(op, native.Send, sends[peer], sendCounts[peer], peer)
			b.addTransfer(op, native.Recv, recvs[peer], recvCounts[peer], peer)
		}
		return
	}
	b.task.calls = append(b.task.calls, op)
}

// toOffsets returns the lowest address that is not null, and turns all into offsets from
// it, in elements. Each is a multiple of the element size.
func toOffsets(addresses []uint64, size uint64) (base uint64) {
	for _, address := range addresses {
		if address != 0 && (base == 0 || address < base) {
			base = address
		}
	}
	for i, address := range addresses {
		addresses[i] = (max(address, base) - base) / size
	}
	return base
}
