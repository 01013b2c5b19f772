package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// relayMain is the command with a relay in place of the GPU backend.
func relayMain() {
	openGPU = func(_, _ string) (coll.Backend, error) {
		devices, err := strconv.Atoi(cmp.Or(os.Getenv("RELAY_DEVICES"), "1"))
		return &relay{devices}, err
	}
	main()
}

// relay is a backend whose ranks can be in different processes. It has only AllGather,
// which passes through files in the working directory, and it queues nothing.
// Like NCCL, it refuses two ranks with one device and one NCCL_HOSTID.
//
// RELAY_FAULT is what rank 1 of a communicator of 2 does in an AllGather.
type relay struct{ devices int }

func (r *relay) Info() backend.Info {
	return backend.Info{Name: "relay", Instance: r, Version: 22203, Devices: r.devices}
}

func (*relay) OpenDevice(req backend.DeviceRequest) (backend.Device, error) {
	return relayDevice{ordinal: req.Ordinal}, nil
}

func (*relay) NewID() (id backend.ID, err error) {
	_, err = rand.Read(id[:])
	return id, err
}

func (*relay) Connect(ctx context.Context, joins []backend.Join) ([]backend.Conn, error) {
	j := joins[0]
	c := &relayConn{id: j.IDs[0], rank: j.Rank, size: j.Size}
	place := fmt.Sprint(os.Getenv("NCCL_HOSTID"), " device ", j.Device.Info().Ordinal)
	places, err := c.gather(ctx, []byte(place))
	for rank, other := range places {
		if rank != c.rank && string(other) == place {
			err = fmt.Errorf("ranks %d and %d share%s", c.rank, rank, place)
		}
	}
	return []backend.Conn{c}, err
}

func (*relay) Launch(ctx context.Context, l *backend.Launch) error {
	for _, call := range l.Calls {
		switch send, recv := relayBytes(call.Send), relayBytes(call.Recv); call.Kind {
		case backend.Copy:
			copy(recv, send)
		case backend.AllGather:
			if err := call.Conn.(*relayConn).allGather(ctx, send, recv, call.Type); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%v: %w", call.Kind, errors.ErrUnsupported)
		}
	}
	return nil
}

func relayBytes(b backend.Buffer) []byte {
	if b.Memory == nil {
		return b.Host
	}
	return b.Memory.(*relayMemory).bytes[b.Offset:][:b.Size]
}

type relayConn struct {
	backend.Conn
	id                backend.ID
	rank, size, round int
}

func (c *relayConn) Rank() int                   { return c.rank }
func (c *relayConn) Size() int                   { return c.size }
func (*relayConn) Err() error                    { return nil }
func (*relayConn) Close(backend.Departure) error { return nil }

func (c *relayConn) allGather(ctx context.Context, send, recv []byte, t dtype.Type) error {
	fault := ""
	if c.rank == 1 && c.size == 2 {
		fault = os.Getenv("RELAY_FAULT")
	}
	switch fault {
	case "crash":
		fmt.Println("illegal address")
		os.Exit(7)
	case "hang":
		fmt.Println("hanging")
		if err := os.WriteFile("hanging", nil, 0o666); err != nil {
			return err
		}
		time.Sleep(time.Hour)
	}
	blocks, err := c.gather(ctx, send)
	for rank, block := range blocks {
		copy(recv[rank*len(send):], block)
	}
	if fault == "wrong" {
		recv[len(recv)-t.Size()]++
	}
	return err
}

func (c *relayConn) gather(ctx context.Context, own []byte) ([][]byte, error) {
	c.round++
	file := func(rank int) string { return filepath.Join("relay", fmt.Sprintf("%x-%d-%d", c.id[:8], c.round, rank)) }
	draft := strings.Replace(file(c.rank), "-", "+", 1)
	if err := errors.Join(os.MkdirAll("relay", 0o777), os.WriteFile(draft, own, 0o666), os.Rename(draft, file(c.rank))); err != nil {
		return nil, err
	}
	var blocks [][]byte
	for len(blocks) < c.size && ctx.Err() == nil {
		if block, err := os.ReadFile(file(len(blocks))); err == nil {
			blocks = append(blocks, block)
		} else {
			time.Sleep(100 * time.Microsecond)
		}
	}
	return blocks, ctx.Err()
}

type relayDevice struct {
	backend.Device
	ordinal int
}

func (d relayDevice) Info() backend.DeviceInfo {
	return backend.DeviceInfo{Ordinal: d.ordinal, Name: "Relay", UUID: [16]byte{byte(d.ordinal)}}
}

func (relayDevice) Alloc(req backend.AllocRequest) (backend.Memory, error) {
	return &relayMemory{make([]byte, req.Size+1)}, nil
}

func (relayDevice) NewStream(backend.StreamRequest) (backend.Stream, error) {
	return &relayStream{}, nil
}
func (relayDevice) Sync(context.Context, backend.Site) error { return nil }
func (relayDevice) Close() error                             { return nil }

type relayMemory struct{ bytes []byte }

func (m *relayMemory) Address() uintptr { return uintptr(unsafe.Pointer(&m.bytes[0])) }
func (*relayMemory) Host() []byte       { return nil }
func (*relayMemory) Free() error        { return nil }

type relayStream struct{ backend.Stream }

func (*relayStream) Sync(context.Context, backend.Site) error { return nil }
func (*relayStream) Close() error                             { return nil }
