//go:build unix

package kernel

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/coll/dtype"
)

// fencedPage returns a page between two that fault on any access.
func fencedPage(t *testing.T) []byte {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	require.NoError(t, unix.Mprotect(pages[size:2*size], unix.PROT_READ|unix.PROT_WRITE))
	return pages[size : 2*size]
}

func TestNoAccessOutsideTheBuffers(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	dstPage, srcPage := fencedPage(t), fencedPage(t)
	require.Panics(t, func() { CopyUncached(dstPage, srcPage[1:len(srcPage)+1]) }, "the fence must fault")

	atBothEnds := func(size int, use func(dst, src []byte)) {
		use(dstPage[:size], srcPage[:size])
		use(dstPage[len(dstPage)-size:], srcPage[len(srcPage)-size:])
	}
	for _, impl := range implementations() {
		for _, r := range reductions() {
			require.NotPanics(t, func() {
				for _, size := range sweep(r.typ) {
					atBothEnds(size, func(dst, src []byte) { r.on(impl).Fold(dst, nil, []Input{{Data: src}, {Data: src}}) })
					atBothEnds(size, func(dst, src []byte) { r.on(impl).FoldTo([][]byte{dst, src}, src, []Input{{Data: src}}, true) })
					if !r.typ.IsFloat() {
						atBothEnds(size, func(dst, _ []byte) { r.on(impl).Divide(dst, 3) })
					}
				}
			}, "%s %v", impl.name, r)
		}
	}
	for _, size := range sweep(dtype.Uint8) {
		require.NotPanics(t, func() { atBothEnds(size, CopyUncached) }, size)
	}
}
