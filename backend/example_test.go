package backend_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

// meter counts the bytes that ranks put into calls.
type meter struct {
	backend.Backend
	bytes atomic.Int64
}

func (m *meter) Launch(ctx context.Context, l *backend.Launch) error {
	for _, call := range l.Calls {
		m.bytes.Add(int64(call.Send.Size))
	}
	return m.Backend.Launch(ctx, l)
}

func (m *meter) NewLocalID() (backend.ID, error) { return backend.NewLocalID(m.Backend) }

// All work passes through Launch, so a wrapper sees it there.
func Example() {
	m := &meter{Backend: sim.New(nil)}
	err := coll.Run(context.Background(), m, 4, nil, func(ctx context.Context, c *coll.Comm) error {
		values := coll.Host(make([]float32, 100))
		return c.Do(ctx, coll.AllReduce(values, values, coll.Sum))
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.bytes.Load(), "bytes")
	// Output: 1600 bytes
}
