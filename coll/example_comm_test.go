package coll_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

// Even and odd ranks gather apart.
func ExampleComm_Split() {
	results := make([][]int32, 4) // by rank
	err := coll.Run(context.Background(), sim.New(nil), 4, nil, func(ctx context.Context, c *coll.Comm) error {
		half, err := c.Split(ctx, c.Rank()%2, 0, nil)
		if err != nil {
			return err
		}
		results[c.Rank()] = make([]int32, half.Size())
		return half.Do(ctx, coll.AllGather(coll.Host([]int32{int32(c.Rank())}), coll.Host(results[c.Rank()])))
	})
	fmt.Println(results, err)
	// Output: [[0 2] [1 3] [0 2] [1 3]] <nil>
}

// The host queues a copy to the device and an AllReduce, and waits only for the copy back.
func ExampleComm_Enqueue() {
	results := make([][]int32, 2) // by rank
	err := coll.Run(context.Background(), sim.New(nil), 2, nil, func(ctx context.Context, c *coll.Comm) error {
		buf, err := c.Device().Alloc(dtype.Int32, 2)
		if err != nil {
			return err
		}
		s, values := c.Stream(), []int32{1, int32(c.Rank())}
		results[c.Rank()] = values
		return errors.Join(
			s.Copy(ctx, buf, coll.Host(values)),
			c.Enqueue(ctx, s, coll.AllReduce(buf, buf, coll.Sum)),
			s.Copy(ctx, coll.Host(values), buf),
		)
	})
	fmt.Println(results, err)
	// Output: [[2 1] [2 1]] <nil>
}

// Ranks meet on an ID. They could as well be processes, which get it as text.
func ExampleInit() {
	ctx, b := context.Background(), sim.New(nil)
	id, err := coll.NewID(b)
	if err != nil {
		log.Fatal(err)
	}
	var ranks errgroup.Group
	for rank := range 2 {
		ranks.Go(func() (err error) {
			d, err := coll.OpenDevice(b, rank)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, d.Close()) }()
			c, err := coll.Init(ctx, d, id, rank, 2, &coll.Config{CommName: "world"})
			if err != nil {
				return err
			}
			return c.Barrier(ctx)
		})
	}
	fmt.Println(ranks.Wait())
	// Output: <nil>
}

// Rank 3 passes another count than the rest.
func ExampleError() {
	err := coll.Run(context.Background(), sim.New(nil), 4, nil, func(ctx context.Context, c *coll.Comm) error {
		values := coll.Host(make([]float32, 8+c.Rank()/3))
		return c.Do(ctx, coll.AllReduce(values, values, coll.Sum))
	})
	if e, ok := errors.AsType[*coll.Error](err); ok {
		fmt.Println(e.Call, e.Class, e.Differences[0].Field, e.Ranks)
	}
	// Output: AllReduce mismatch count [3]
}
