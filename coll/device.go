package coll

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/callsite"
)

// Device is a handle on a GPU, real or simulated. It owns the buffers, streams and
// communicators made through it. Handles on the same device can use each other's.
type Device struct {
	provider *provider
	device   backend.Device
	info     backend.DeviceInfo

	comms       registry[*Comm]
	streams     registry[*Stream]
	allocations registry[*allocation]

	closed    atomic.Bool
	closeOnce sync.Once
}

// OpenDevice returns a handle on b's device with the given number, from 0.
func OpenDevice(b Backend, ordinal int) (*Device, error) {
	from, p := newProvider(b)
	if p == nil && (ordinal < 0 || ordinal >= from.info.Devices) {
		p = badArgument("device %d is not one of the %d of backend %s", ordinal, from.info.Devices, from.info.Name)
	}
	if p != nil {
		return nil, p.in("OpenDevice", noRank)
	}
	return openDevice(from, backend.DeviceRequest{Ordinal: ordinal})
}

func openDevice(from *provider, req backend.DeviceRequest) (*Device, error) {
	device, err := from.OpenDevice(req)
	if err != nil {
		return nil, err
	}
	return &Device{provider: from, device: device, info: device.Info()}, nil
}

// Info returns the device's number and name.
func (d *Device) Info() backend.DeviceInfo {
	if d == nil {
		return backend.DeviceInfo{Ordinal: -1}
	}
	return d.info
}

// Alloc returns a buffer of n elements in device memory. Its contents are
// undefined, and the host reaches them only through [Stream.Copy].
//
//go:noinline
func (d *Device) Alloc(t dtype.Type, n int) (Buffer, error) {
	return d.alloc("Alloc", t, n, backend.AllocRequest{}, callsite.Caller())
}

func (d *Device) alloc(call string, t dtype.Type, n int, req backend.AllocRequest, site backend.Site) (Buffer, error) {
	p := d.check()
	switch {
	case p != nil:
	case t.Size() == 0:
		p = badArgument("%v is no element type", t)
	case n < 0 || n > math.MaxInt/t.Size():
		p = badArgument("%d elements of %v, want 0 to %d", n, t, math.MaxInt/t.Size())
	}
	if p != nil {
		return Buffer{}, p.in(call, d.rank())
	}
	req.Size, req.Site = n*t.Size(), site
	memory, err := d.device.Alloc(req)
	if e := (*Error)(nil); errors.As(err, &e) {
		named := *e
		named.Call, named.Rank, named.Detail = call, d.rank(), fmt.Sprintf("%d elements of %v: %s", n, t, e.Detail)
		err = &named
	}
	if err != nil {
		return Buffer{}, err
	}
	a := &allocation{memory: memory, device: d, size: req.Size, site: site}
	if !d.allocations.add(a) {
		return Buffer{}, d.check().in(call, noRank)
	}
	return Buffer{alloc: a, len: n, typ: t}, nil
}

// Close closes the handle's communicators and streams and frees its buffers,
// without waiting for queued work or for any peer. It is safe to repeat.
func (d *Device) Close() error {
	return d.close(backend.Departure{Reason: "closed its device"})
}

func (d *Device) close(how backend.Departure) (err error) {
	if d == nil {
		return nil
	}
	d.closeOnce.Do(func() {
		d.closed.Store(true)
		for _, c := range d.comms.seal() {
			err = errors.Join(err, c.leave(how))
		}
		for _, s := range d.streams.seal() {
			err = errors.Join(err, s.close(streamClosed))
		}
		for _, a := range d.allocations.seal() {
			a.freed.Store(true)
		}
		err = errors.Join(err, d.device.Close())
	})
	return err
}

func (d *Device) check() *problem {
	switch {
	case d == nil:
		return badArgument("the device is nil")
	case d.closed.Load():
		return badUsage("device %d is closed", d.info.Ordinal)
	}
	return nil
}

// rank returns the device's rank in its oldest open communicator, for errors.
func (d *Device) rank() int {
	if d != nil {
		for _, c := range d.comms.list() {
			return c.rank
		}
	}
	return noRank
}

// is reports whether two handles share a device.
func (d *Device) is(o *Device) bool { return d == o || d.info.UUID == o.info.UUID }

// otherThan describes d, which is not the device o that a call runs on.
func (d *Device) otherThan(o *Device) string {
	if d.info.Ordinal == o.info.Ordinal {
		return fmt.Sprintf("device %d of another Run or backend", d.info.Ordinal)
	}
	return fmt.Sprintf("device %d, not to device %d", d.info.Ordinal, o.info.Ordinal)
}
