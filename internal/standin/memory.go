//go:build standin && cgo && linux

package standin

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/capi"
)

// allocation is device memory, whose address is not where its bytes are, or pinned memory, whose address is.
type allocation struct {
	device  *device
	kind    backend.MemoryKind
	address uintptr
	buffer  coll.Buffer // of bytes
	host    []byte      // nil unless pinned
}

const (
	deviceCapacity = 16 << 30
	// addressSpace is reserved once, with no access allowed, so the host faults on any device
	// address. It is handed out in a circle, and so a stale address stays invalid for long.
	addressSpace = 1 << 38
)

var (
	addressBase = sync.OnceValue(func() uintptr {
		space, err := unix.Mmap(-1, 0, addressSpace+deviceCapacity, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
		if err != nil {
			panic("standin: reserving device addresses: " + err.Error())
		}
		return uintptr(unsafe.Pointer(&space[0]))
	})
	addressesUsed atomic.Uintptr
)

// newAddress leaves a gap after each allocation. Only ncclMemAlloc's start on a page.
func newAddress(size uintptr, kind backend.MemoryKind) uintptr {
	const page = 4096
	span := (size/page + 2) * page
	address := addressBase() + (addressesUsed.Add(span)-span)%addressSpace
	if kind != backend.WindowMemory {
		address += 256
	}
	return address
}

func byAddress(a *allocation, address uintptr) int { return cmp.Compare(a.address, address) }

func (rt *deviceRuntime) allocate(d *device, kind backend.MemoryKind, size uintptr) (uintptr, error) {
	if size > deviceCapacity {
		return 0, fairly(outOfMemory, "the device has no room for that")
	}
	a := &allocation{device: d, kind: kind}
	var err error
	switch kind {
	case backend.PinnedMemory:
		a.host, a.buffer, err = coll.AllocPinned[uint8](d.Device, int(size))
		a.address = a.buffer.Address()
	case backend.WindowMemory:
		a.buffer, err = d.AllocForWindow(dtype.Uint8, int(size))
	default:
		a.buffer, err = d.Alloc(dtype.Uint8, int(size))
	}
	if err != nil {
		return 0, fairly(outOfMemory, err.Error())
	}
	if a.host == nil {
		a.address = newAddress(size, kind)
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	at, _ := slices.BinarySearchFunc(rt.allocations, a.address, byAddress)
	rt.allocations = slices.Insert(rt.allocations, at, a)
	return a.address, nil
}

// free first waits for all of the device's queued work, as the real runtimes may.
func (c deviceCall) free(address uintptr, kind backend.MemoryKind) error {
	a := c.allocationAt(address)
	if a == nil || a.address != address || a.kind != kind {
		return misuse(invalidValue, "%#x is not an allocation of the kind that this function frees", address)
	}
	c.synchronize(a.device)
	if err := a.buffer.Free(); err != nil {
		return err
	}
	clear(a.host)
	c.mu.Lock()
	defer c.mu.Unlock()
	at, _ := slices.BinarySearchFunc(c.allocations, address, byAddress)
	c.allocations = slices.Delete(c.allocations, at, at+1)
	return nil
}

// allocationAt returns the allocation that holds an address, or nil.
func (rt *deviceRuntime) allocationAt(address uintptr) *allocation {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	at, found := slices.BinarySearchFunc(rt.allocations, address, byAddress)
	if !found {
		at--
	}
	if at < 0 || address-rt.allocations[at].address >= uintptr(rt.allocations[at].buffer.Len()) {
		return nil
	}
	return rt.allocations[at]
}

// region returns part of an allocation, in the form of one.
func (rt *deviceRuntime) region(address, size uintptr) (allocation, error) {
	a := rt.allocationAt(address)
	if a == nil {
		return allocation{}, misuse(invalidValue, "%#x is freed, pageable or Go memory, which queued work cannot use", address)
	}
	from := int(address - a.address)
	if left := a.buffer.Len() - from; size > uintptr(left) {
		return allocation{}, misuse(invalidValue, "%d bytes at %#x, where the allocation has %d left", size, address, left)
	}
	r := allocation{device: a.device, kind: a.kind, address: address, buffer: a.buffer.Slice(from, from+int(size))}
	if a.host != nil {
		r.host = a.host[from:][:size]
	}
	return r, nil
}

func (c deviceCall) allocDevice() error { return c.alloc(backend.DeviceMemory) }

func (c deviceCall) allocPinned() error {
	const portable, mapped = 1, 2
	if flags := c.Int(2); flags&^(portable|mapped) != 0 {
		return misuse(invalidValue, "the stand-in has no flags %#x", flags)
	}
	return c.alloc(backend.PinnedMemory)
}

func (c deviceCall) alloc(kind backend.MemoryKind) error {
	d, err := c.current(c.thread)
	address := uintptr(0)
	switch {
	case err != nil:
	case c.Args[1] > 0:
		address, err = c.allocate(d, kind, c.Args[1])
	case !c.imitation.RCCL():
		err = misuse(invalidValue, "the size is 0")
	}
	if err != nil {
		return err
	}
	return capi.Store(c.Args[0], address)
}

func (c deviceCall) freeDevice() error { return c.freeKind(backend.DeviceMemory) }
func (c deviceCall) freePinned() error { return c.freeKind(backend.PinnedMemory) }

func (c deviceCall) freeKind(kind backend.MemoryKind) error {
	if c.Args[0] == 0 {
		return nil
	}
	if err := c.boundToOwner(c.thread, c.Args[0]); err != nil {
		return err
	}
	return c.free(c.Args[0], kind)
}

// boundToOwner refuses a thread that is not bound to the device of an allocation.
func (rt *deviceRuntime) boundToOwner(t capi.Thread, address uintptr) error {
	if a := rt.allocationAt(address); a != nil {
		return rt.boundTo(t, a.device.ordinal)
	}
	return nil
}

func (c deviceCall) memoryInfo() error {
	d, err := c.current(c.thread)
	if err != nil {
		return err
	}
	free := deviceCapacity
	for _, r := range d.Resources() {
		free -= r.Buffer.Len()
	}
	return cmp.Or(capi.Store(c.Args[0], max(free, 0)), capi.Store(c.Args[1], deviceCapacity))
}

// The values of CUpointer_attribute that the stand-in has.
const (
	pointerContext    = 1
	pointerMemoryType = 2
	pointerOrdinal    = 9
	pointerRangeStart = 11
	pointerRangeSize  = 12
)

func (c deviceCall) pointerAttribute() error {
	a := c.allocationAt(c.Args[2])
	if a == nil {
		return fairly(invalidValue, "the address is in no allocation")
	}
	switch c.Int(1) {
	case pointerContext:
		return capi.Store(c.Args[0], a.device.context)
	case pointerMemoryType:
		if a.host != nil {
			return capi.Store(c.Args[0], uint32(1))
		}
		return capi.Store(c.Args[0], uint32(2))
	case pointerOrdinal:
		return capi.Store(c.Args[0], int32(a.device.ordinal))
	case pointerRangeStart:
		return capi.Store(c.Args[0], a.address)
	case pointerRangeSize:
		return capi.Store(c.Args[0], a.buffer.Len())
	}
	return misuse(invalidValue, "the stand-in has no attribute %d", c.Int(1))
}

// side is where a copy says that one of its ends is.
type side bool

const (
	onHost   side = true
	onDevice side = false
)

// operand returns one end of a copy or fill on s. Pinned memory has a device address too.
func (c deviceCall) operand(s *stream, address, size uintptr, where side) (allocation, error) {
	r, err := c.region(address, size)
	switch {
	case err != nil:
	case where == onHost && r.host == nil:
		err = misuse(invalidValue, "%#x is device memory, given as the host's end of a copy", address)
	case r.device != s.device && r.host == nil:
		err = misuse(invalidValue, "the memory at %#x is device %d's, and the stream device %d's", address, r.device.ordinal, s.device.ordinal)
	}
	return r, err
}

func copier(toSide, fromSide side) func(deviceCall) error {
	return func(c deviceCall) error {
		s, err := c.ownStream(3)
		size := c.Args[2]
		if err != nil || size == 0 {
			return err
		}
		to, toErr := c.operand(s, c.Args[0], size, toSide)
		from, fromErr := c.operand(s, c.Args[1], size, fromSide)
		switch {
		case toErr != nil || fromErr != nil:
			return cmp.Or(toErr, fromErr)
		case to.device == s.device && from.device == s.device:
			return c.add(s, func(ctx context.Context) error { return s.queue.Copy(ctx, to.buffer, from.buffer) })
		}
		return c.compute(s, []allocation{from}, to, func(reads [][]byte, write []byte) { copy(write, reads[0]) })
	}
}

func (c deviceCall) fill() error {
	s, err := c.ownStream(3)
	if err != nil || c.Args[2] == 0 {
		return err
	}
	to, err := c.operand(s, c.Args[0], c.Args[2], onDevice)
	if err != nil {
		return err
	}
	value := byte(c.Args[1])
	return c.compute(s, nil, to, func(_ [][]byte, write []byte) {
		for i := range write {
			write[i] = value
		}
	})
}

// compute queues a kernel. The simulator is not told of another device's pinned memory, which it would refuse.
func (c deviceCall) compute(s *stream, reads []allocation, write allocation, run func(reads [][]byte, write []byte)) error {
	var k coll.Kernel
	declare := func(list *[]coll.Buffer, a allocation) {
		if a.device == s.device {
			*list = append(*list, a.buffer)
		}
	}
	declare(&k.Writes, write)
	for _, r := range reads {
		declare(&k.Reads, r)
	}
	k.Go = func(_ context.Context, m *coll.KernelMemory) error {
		view := func(a allocation) []byte {
			if a.host != nil {
				return a.host
			}
			return coll.View[uint8](m, a.buffer)
		}
		var inputs [][]byte
		for _, r := range reads {
			inputs = append(inputs, view(r))
		}
		run(inputs, view(write))
		return nil
	}
	return c.add(s, func(ctx context.Context) error { return s.queue.Launch(ctx, k) })
}
