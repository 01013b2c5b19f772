package sim_test

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
)

func TestBorrowHostMemory(t *testing.T) {
	values := &[2]int32{7, 0}
	var pinner runtime.Pinner
	pinner.Pin(values)
	defer pinner.Unpin()
	for _, allowed := range []bool{false, true} {
		d, err := coll.OpenDevice(sim.New(&sim.Options{BorrowHostMemory: allowed}), 0)
		require.NoError(t, err)
		buf, err := d.BorrowMemory(uintptr(unsafe.Pointer(values)), dtype.Int32, 2)
		if !allowed {
			require.ErrorIs(t, err, coll.ErrInvalidArgument)
			continue
		}
		require.NoError(t, err)
		s, err := d.NewStream()
		require.NoError(t, err)
		require.NoError(t, s.Copy(t.Context(), buf.Slice(1, 2), buf.Slice(0, 1)))
		require.NoError(t, s.Sync(t.Context()))
		assert.Equal(t, [2]int32{7, 7}, *values)
	}
}
