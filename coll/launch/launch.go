// Package launch joins the processes that a launcher has started into one communicator.
// It starts none itself.
//
// It knows Open MPI's mpirun, MPICH's mpiexec, Slurm's srun, torchrun, and the variables
// RANK, WORLD_SIZE and MASTER_ADDR. On one host it needs no setting and listens only on
// loopback. Across hosts, every process needs the same GOCCL_SECRET, unless the hosts
// share a home directory; under mpirun and mpiexec, MASTER_ADDR must name rank 0's host.
// See docs/distributed.md.
package launch

import (
	"context"
	"fmt"
	"os"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/rendezvous"
)

// Init returns this process's rank of a communicator with one rank for each process of
// the launch. With no launcher, that is one rank. It returns when all have joined, one of
// them has failed, or ctx ends; with no deadline, it looks for the others for ten minutes.
// Every process must call it equally often, one call at a time.
//
// The device is the process's rank on its host, modulo the devices that it sees. Closing
// the communicator's Device releases both.
//
// A variable that is missing or malformed is a [coll.ErrInvalidArgument], a refusal by
// rank 0 a [coll.ErrInvalidUsage], and another process's failure a [coll.ErrRemote].
func Init(ctx context.Context, b coll.Backend, cfg *coll.Config) (*coll.Comm, error) {
	if ctx == nil || b == nil {
		return nil, fmt.Errorf("launch: %w: the context or the backend is nil", coll.ErrInvalidArgument)
	}
	place, err := rendezvous.Locate(os.Environ())
	if err != nil {
		return nil, fmt.Errorf("launch: %w", err)
	}
	if place.Size == 1 {
		return onDevice(b, place.DeclaredLocalRank(), func(d *coll.Device) (*coll.Comm, error) {
			comms, err := coll.InitDevices(ctx, []*coll.Device{d}, cfg)
			if err != nil {
				return nil, err
			}
			return comms[0], nil
		})
	}
	c, err := join(ctx, b, place, cfg)
	if err != nil {
		return nil, fmt.Errorf("launch: rank %d of %d, from %s: %w", place.Rank, place.Size, place.Launcher, err)
	}
	return c, nil
}

// join stays in the meeting until the communicator exists, so that one process's failure ends all waits.
func join(ctx context.Context, b coll.Backend, place rendezvous.Place, cfg *coll.Config) (c *coll.Comm, err error) {
	m, err := rendezvous.Meet(ctx, place)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	err = m.Watch(ctx, func(ctx context.Context) (err error) {
		c, err = onDevice(b, m.LocalRank, func(d *coll.Device) (*coll.Comm, error) {
			id, err := m.SharedID(ctx, b)
			if err != nil {
				return nil, err
			}
			return coll.Init(ctx, d, id, place.Rank, place.Size, cfg)
		})
		return err
	})
	return c, err
}

// onDevice opens a local rank's device, and closes it if connect fails.
func onDevice(b coll.Backend, localRank int, connect func(*coll.Device) (*coll.Comm, error)) (*coll.Comm, error) {
	d, err := coll.OpenDevice(b, localRank%max(b.Info().Devices, 1))
	if err != nil {
		return nil, err
	}
	c, err := connect(d)
	if err != nil {
		_ = d.Close() // err says what went wrong
	}
	return c, err
}
