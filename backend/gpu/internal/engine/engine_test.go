package engine

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/goccl/goccl/backend/gpu/internal/native"
)

func TestBlockSizeWastesAtMostAQuarter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 1<<30).Draw(t, "size")
		got := blockSize(size)
		assert.GreaterOrEqual(t, got, size)
		assert.LessOrEqual(t, got, max(smallestBlock, size+size/4))
		assert.Equal(t, got, blockSize(got))
	})
}

func TestMemoryIsNotFreedWhileAnotherDeviceWorks(t *testing.T) {
	for _, free := range []native.Func{native.DeviceFree, native.MemFree, native.PinnedFree} {
		idle := &gpu{engine: &Engine{unfinished: 1}}
		idle.discard(free, 0x1000)
		assert.False(t, idle.hasGarbage())
		idle.engine.unfinished = 0
		assert.True(t, idle.hasGarbage())
	}
}

func TestNothingIsIssuedDuringAFree(t *testing.T) {
	e, queued := &Engine{freeing: 1}, new(task)
	w := &worker{gpu: &gpu{engine: e}, wake: make(chan struct{}, 1), users: 1, ready: []*task{queued}}
	e.workers = []*worker{w}
	assert.Nil(t, w.plan().task)
	e.resumeIssuing()
	assert.Len(t, w.wake, 1)
	assert.Same(t, queued, w.plan().task)
}

func TestSyncReportsOnlyWhatItCovers(t *testing.T) {
	var s stream
	for _, seq := range []uint64{9, 3, 5} {
		s.addFailure(failure{seq: seq, err: errors.New(fmt.Sprint(seq))})
	}
	assert.NoError(t, s.takeFailure(2).err)
	assert.EqualError(t, s.takeFailure(5).err, "3")
	assert.NoError(t, s.takeFailure(8).err)
	assert.EqualError(t, s.takeFailure(9).err, "9")

	for seq := range uint64(1000) {
		s.addFailure(failure{seq: seq, err: errors.New(fmt.Sprint(seq))})
	}
	assert.Len(t, s.failures, maxFailures)
	assert.EqualError(t, s.takeFailure(998).err, "0")
	assert.EqualError(t, s.takeFailure(999).err, "999")
}
