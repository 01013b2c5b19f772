package engine

import (
	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/gpu/internal/native"
)

// span is a buffer as the device sees it.
type span struct {
	address uint64
	size    int
	pinned  bool
}

func spanOf(buf *backend.Buffer) span {
	m, _ := buf.Memory.(*memory)
	if m == nil {
		return span{}
	}
	return span{m.address + uint64(buf.Offset), buf.Size, m.pinned}
}

func (p *part) copyOp(f native.Func, to, from uint64, size int) native.Op {
	return p.gpu.op(f, to, from, uint64(size), p.lead())
}

// addCopy adds a Copy. Go memory is replaced by a pinned block.
func (b *builder) addCopy(p *part, dst, src *backend.Buffer) *backend.Error {
	var spans [2]span
	for i, buf := range []*backend.Buffer{dst, src} {
		if err := b.use(p, buf); err != nil {
			return err
		}
		if spans[i] = spanOf(buf); buf.Memory != nil {
			continue
		}
		block, err := b.newBlock(p, pinned, buf.Size)
		if err != nil {
			return err
		}
		if spans[i] = (span{block.address, buf.Size, true}); buf == src {
			copy(block.bytes(0, buf.Size), buf.Host)
		} else {
			b.results = append(b.results, result{buf.Host, block.bytes(0, buf.Size)})
		}
	}
	t, to, from, f := b.task, spans[0], spans[1], native.CopyOnDevice
	switch {
	case to.pinned && from.pinned: // a copy from host to host would block the thread
		bounce, err := b.newBlock(p, onDevice, from.size)
		if err != nil {
			return err
		}
		t.before = append(t.before, p.copyOp(native.CopyToDevice, bounce.address, from.address, from.size))
		from.address, f = bounce.address, native.CopyToHost
	case to.pinned:
		f = native.CopyToHost
	case from.pinned:
		f = native.CopyToDevice
	}
	t.before = append(t.before, p.copyOp(f, to.address, from.address, from.size))
	return nil
}

// stage is where one part's Host buffers lie, alike in a pinned and a device block: the
// inputs, then the outputs, then scratch. So one copy takes them there, and one back.
type stage struct {
	inputs, outputs       int // bytes
	scratch               bool
	nextInput, nextOutput int
	host, device          *block
}

func (b *builder) stageOf(p *part) *stage {
	at := b.indexOf(p.gpu)
	for len(b.stages) <= at {
		b.stages = append(b.stages, stage{})
	}
	return &b.stages[at]
}

// note records a use of a call's buffer, or makes room for it on the stage.
func (b *builder) note(p *part, buf *backend.Buffer, output bool) *backend.Error {
	switch {
	case buf.Size == 0:
	case buf.Memory != nil:
		return b.use(p, buf)
	case output:
		b.stageOf(p).outputs += aligned(buf.Size)
	default:
		b.stageOf(p).inputs += aligned(buf.Size)
	}
	return nil
}

// setStages gets the blocks, and adds the copies into them.
func (b *builder) setStages() (err *backend.Error) {
	for i := range b.stages {
		s, p := &b.stages[i], b.task.parts[i]
		size := s.inputs + s.outputs
		if size == 0 && !s.scratch {
			continue
		}
		if s.device, err = b.newBlock(p, onDevice, size+alignment); err != nil {
			return err
		}
		if size == 0 {
			continue
		}
		if s.host, err = b.newBlock(p, pinned, size); err != nil {
			return err
		}
		if s.nextOutput = s.inputs; s.inputs > 0 {
			b.task.before = append(b.task.before, p.copyOp(native.CopyToDevice, s.device.address, s.host.address, s.inputs))
		}
	}
	return nil
}

// strikeStages adds the copies out of the blocks.
func (b *builder) strikeStages() {
	for i, s := range b.stages {
		if from := uint64(s.inputs); s.outputs > 0 {
			b.task.after = append(b.task.after, b.task.parts[i].copyOp(native.CopyToHost, s.host.address+from, s.device.address+from, s.outputs))
		}
	}
}

// input places a buffer that a call reads. It is called once for each that was noted.
func (b *builder) input(p *part, buf *backend.Buffer) span {
	if buf.Memory != nil || buf.Size == 0 {
		return spanOf(buf)
	}
	s := b.stageOf(p)
	offset := s.nextInput
	s.nextInput += aligned(buf.Size)
	copy(s.host.bytes(offset, buf.Size), buf.Host)
	return span{address: s.device.address + uint64(offset), size: buf.Size}
}

// output is input for a buffer that a call writes, which it always does in full.
func (b *builder) output(p *part, buf *backend.Buffer) span {
	if buf.Memory != nil || buf.Size == 0 {
		return spanOf(buf)
	}
	s := b.stageOf(p)
	offset := s.nextOutput
	s.nextOutput += aligned(buf.Size)
	b.results = append(b.results, result{buf.Host, s.host.bytes(offset, buf.Size)})
	return span{address: s.device.address + uint64(offset), size: buf.Size}
}

func (s *stage) scratchAddress() uint64 { return s.device.address + uint64(s.inputs+s.outputs) }
