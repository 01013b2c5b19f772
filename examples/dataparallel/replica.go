package main

import (
	"context"
	"errors"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/examples/internal/mlp"
)

// replica is one rank's copy of the model, in device memory.
type replica struct {
	comm             *coll.Comm
	compute, network *coll.Stream
	event            *coll.Event

	params, grads coll.Buffer // float32 and bf16
	acts          coll.Buffer // the input, then each layer's output
	target, delta coll.Buffer // delta is the gradient on its way down the layers
	losses        coll.Buffer // this rank's share of each step's loss
}

func newReplica(ctx context.Context, c *coll.Comm, steps int) (*replica, error) {
	r := &replica{comm: c, compute: c.Stream()}
	x, _ := mlp.Batch(0, c.Rank(), c.Size())
	d := c.Device()
	var errs [8]error
	r.network, errs[0] = d.NewStream()
	r.event, errs[1] = d.NewEvent()
	r.params, errs[2] = d.Alloc(dtype.Float32, mlp.Size)
	r.grads, errs[3] = d.Alloc(dtype.BFloat16, mlp.Size)
	r.acts, errs[4] = d.Alloc(dtype.Float32, (mlp.Layers+1)*len(x))
	r.target, errs[5] = d.Alloc(dtype.Float32, len(x))
	r.delta, errs[6] = d.Alloc(dtype.Float32, len(x))
	r.losses, errs[7] = d.Alloc(dtype.Float32, steps)
	err := errors.Join(errs[:]...)
	if err == nil {
		err = r.compute.Copy(ctx, r.params, coll.Host(mlp.Init()))
	}
	if err != nil {
		return nil, errors.Join(err, r.close(ctx))
	}
	return r, nil
}

// close waits for both streams first, since Free refuses a buffer that is in use.
func (r *replica) close(ctx context.Context) error {
	return errors.Join(
		r.comm.Device().Sync(ctx), r.network.Close(), r.event.Close(),
		r.params.Free(), r.grads.Free(), r.acts.Free(), r.target.Free(), r.delta.Free(), r.losses.Free(),
	)
}

// activation returns the input of layer l, which is the output of the one below.
func (r *replica) activation(l int) coll.Buffer {
	n := r.target.Len()
	return r.acts.Slice(l*n, (l+1)*n)
}

func layers(b coll.Buffer, from, to int) coll.Buffer {
	return b.Slice(from*mlp.LayerSize, to*mlp.LayerSize)
}

func (r *replica) forwardKernel(step int) coll.Kernel {
	return coll.Kernel{
		Name:   "forward",
		Reads:  []coll.Buffer{r.params, r.activation(0), r.target},
		Writes: []coll.Buffer{r.acts, r.delta, r.losses.Slice(step, step+1)},
		Go: func(_ context.Context, m *coll.KernelMemory) error {
			y := coll.View[float32](m, r.activation(0))
			for l := range mlp.Layers {
				y = mlp.Forward(mlp.Layer(coll.View[float32](m, r.params), l), y)
				copy(coll.View[float32](m, r.activation(l+1)), y)
			}
			loss, dy := mlp.Loss(y, coll.View[float32](m, r.target))
			coll.View[float32](m, r.losses.Slice(step, step+1))[0] = loss
			copy(coll.View[float32](m, r.delta), dy)
			return nil
		},
	}
}

// backwardKernel declares only its own layer's gradients. Declaring them all would be
// a race with the AllReduce of the bucket above.
func (r *replica) backwardKernel(l int) coll.Kernel {
	params, grads := layers(r.params, l, l+1), layers(r.grads, l, l+1)
	x, y := r.activation(l), r.activation(l+1)
	return coll.Kernel{
		Name:   "backward",
		Reads:  []coll.Buffer{params, x, y, r.delta},
		Writes: []coll.Buffer{grads, r.delta},
		Go: func(_ context.Context, m *coll.KernelMemory) error {
			wide, delta := make([]float32, mlp.LayerSize), coll.View[float32](m, r.delta)
			copy(delta, mlp.Backward(coll.View[float32](m, params), wide, coll.View[float32](m, x), coll.View[float32](m, y), delta))
			narrow := coll.View[dtype.BF16](m, grads)
			for i, g := range wide {
				narrow[i] = dtype.ToBF16(g)
			}
			return nil
		},
	}
}

func (r *replica) updateKernel() coll.Kernel {
	return coll.Kernel{
		Name:   "update",
		Reads:  []coll.Buffer{r.params, r.grads},
		Writes: []coll.Buffer{r.params},
		Go: func(_ context.Context, m *coll.KernelMemory) error {
			params := coll.View[float32](m, r.params)
			for i, g := range coll.View[dtype.BF16](m, r.grads) {
				params[i] -= mlp.LearningRate * g.Float32()
			}
			return nil
		},
	}
}
