//go:build standin && cgo && linux

package standin

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/internal/capi"
)

func (c deviceCall) start() error {
	switch {
	case c.Int(0) != 0:
		return misuse(invalidValue, "flags is %d, want 0", c.Int(0))
	case len(c.devices) == 0:
		return errNoDevice
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	return nil
}

func (c deviceCall) version() error {
	version := int32(13020)
	switch {
	case c.imitation.RCCL() && c.imitation.Version < 22606:
		version = 60342134
	case c.imitation.RCCL():
		version = 71400000
	case c.imitation.Version < 22800:
		version = 12060
	}
	return capi.Store(c.Args[0], version)
}

func (c deviceCall) errorName() error {
	names, known := resultNames[c.Int(0)]
	if err := capi.Store(c.Args[1], names.cuda); err != nil || known {
		return err
	}
	return fairly(invalidValue, "no such result")
}

func (c deviceCall) count() error {
	if err := c.usable(); err != nil {
		return err
	}
	return capi.Store(c.Args[0], int32(len(c.devices)))
}

// describe writes a fact about the device that is argument i to the first argument.
func describe[T any](c deviceCall, i int, fact func(*device) T) error {
	d, err := c.device(c.Int(i))
	if err != nil {
		return err
	}
	return capi.Store(c.Args[0], fact(d))
}

func (c deviceCall) get() error {
	return describe(c, 1, func(d *device) int32 { return int32(d.ordinal) })
}

func (c deviceCall) uuid() error {
	return describe(c, 1, func(d *device) [16]byte { return d.Info().UUID })
}

func (c deviceCall) name() error { return c.text("Stand-in GPU %d") }

func (c deviceCall) busID() error { return c.text("0000:%02x:00.0") }

// text serves a function that takes a buffer, its size and a device.
func (c deviceCall) text(format string) error {
	d, err := c.device(c.Int(2))
	switch {
	case err != nil:
		return err
	case c.Args[0] == 0 || c.Int(1) < 1:
		return misuse(invalidValue, "the buffer is NULL or empty")
	}
	room := unsafe.Slice(capi.At[byte](c.Args[0]), c.Int(1))
	room[copy(room[:len(room)-1], fmt.Sprintf(format, d.ordinal))] = 0
	return nil
}

func (c deviceCall) attribute() error {
	// The major and minor compute capability.
	attributes := map[int]int32{75: 9, 76: 0}
	if arch := c.imitation.Arch; arch != "" {
		attributes = map[int]int32{23: 9, 61: int32(arch[len(arch)-2] - '0')}
	}
	value, known := attributes[c.Int(1)]
	if !known {
		return misuse(invalidValue, "the stand-in has no attribute %d", c.Int(1))
	}
	return describe(c, 2, func(*device) int32 { return value })
}

// The size of hipDeviceProp_tR0600, and the offset of its gcnArchName.
const (
	propertiesSize = 1472
	archNameOffset = 1160
)

func (c deviceCall) properties() error {
	return describe(c, 1, func(d *device) (properties [propertiesSize]byte) {
		copy(properties[:], fmt.Sprintf("Stand-in GPU %d", d.ordinal))
		copy(properties[archNameOffset:], c.imitation.Arch+":sramecc+:xnack-")
		return properties
	})
}

func (c deviceCall) retainContext() error {
	return describe(c, 1, func(d *device) uintptr {
		c.mu.Lock()
		defer c.mu.Unlock()
		d.retained++
		return d.context
	})
}

func (c deviceCall) releaseContext() error {
	d, err := c.device(c.Int(0))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.retained == 0 {
		return misuse(invalidContext, "the context of device %d is not retained", d.ordinal)
	}
	if d.retained--; d.retained > 0 {
		return nil
	}
	inUse := slices.ContainsFunc(c.allocations, func(a *allocation) bool { return a.device == d })
	for _, s := range c.streams {
		inUse = inUse || s.device == d
	}
	for _, e := range c.events {
		inUse = inUse || e.device == d
	}
	if inUse {
		return misuse(invalidContext, "the last release of device %d's context destroys memory, streams or events that are still held", d.ordinal)
	}
	return nil
}

func (c deviceCall) setContext() error {
	if err := c.usable(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Args[0] == 0 {
		delete(c.bound, c.thread)
		return nil
	}
	at := slices.IndexFunc(c.devices, func(d *device) bool { return d.context == c.Args[0] })
	if at < 0 {
		return misuse(invalidContext, "%#x is no context", c.Args[0])
	}
	c.bound[c.thread] = c.devices[at]
	return nil
}

func (c deviceCall) getContext() error {
	context := uintptr(0)
	if d := c.boundOrNil(); d != nil {
		context = d.context
	}
	return capi.Store(c.Args[0], context)
}

func (c deviceCall) setDevice() error {
	d, err := c.device(c.Int(0))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bound[c.thread] = d
	return nil
}

func (c deviceCall) getDevice() error {
	ordinal := 0
	if d := c.boundOrNil(); d != nil {
		ordinal = d.ordinal
	}
	return capi.Store(c.Args[0], int32(ordinal))
}

func (c deviceCall) boundOrNil() *device {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bound[c.thread]
}
