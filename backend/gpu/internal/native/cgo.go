//go:build cgo && linux && (amd64 || arm64)

package native

/*
#cgo LDFLAGS: -ldl
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>
#include "run.h"
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"
)

// These fail to compile if the Go and C forms differ in size.
var (
	_ [unsafe.Sizeof(Op{})]byte    = [C.sizeof_goccl_op]byte{}
	_ [unsafe.Sizeof(entry{})]byte = [C.sizeof_goccl_entry]byte{}
)

// Available returns why this build cannot load libraries, or nil.
func Available() error { return nil }

// Open loads a shared library for good. An empty path gives the process's global symbols.
func Open(path string) (Object, error) {
	var name, message *C.char
	if path != "" {
		name = C.CString(path)
		defer C.free(unsafe.Pointer(name))
	}
	handle := C.goccl_open(name, &message) //nolint:gocritic // about the code that cgo writes
	if handle == 0 {
		defer C.free(unsafe.Pointer(message))
		return 0, errors.New(C.GoString(message))
	}
	return Object(handle), nil
}

func withString[T any](s string, use func(*C.char) T) T {
	text := C.CString(s)
	defer C.free(unsafe.Pointer(text))
	return use(text)
}

// Symbol returns the address of a symbol of the object or of its dependencies, or 0.
func (o Object) Symbol(name string) uint64 {
	return withString(name, func(name *C.char) uint64 { return uint64(C.goccl_symbol(C.uintptr_t(o), name)) })
}

// FileOf returns the file that holds an address, or "".
func FileOf(address uint64) string { return C.GoString(C.goccl_file(C.uintptr_t(address))) }

// Getenv reads C's environment, to which NCCL adds the settings of its configuration files.
func Getenv(name string) string {
	return withString(name, func(name *C.char) string { return C.GoString(C.getenv(name)) })
}

// Calloc returns zeroed C memory.
func Calloc(size int) uint64 {
	address := uint64(uintptr(C.malloc(C.size_t(size)))) // cgo's malloc never returns nil
	clear(Bytes(address, size))
	return address
}

// Free releases memory from Calloc.
func Free(address uint64) { C.free(pointer(address)) }

// Sleep blocks the thread. Go's own timers round short waits up to a millisecond.
func Sleep(d time.Duration) { C.usleep(C.useconds_t(d.Microseconds())) }

// Yield lets another thread have the processor.
func Yield() { C.sched_yield() }

func prototype(name string) int {
	return withString(name, func(name *C.char) int { return int(C.goccl_prototype(name)) })
}

func (t *Table) run(ops []Op, data Data, all int) int {
	return int(C.goccl_run((*C.goccl_entry)(unsafe.Pointer(t)), (*C.goccl_op)(unsafe.Pointer(unsafe.SliceData(ops))),
		C.int(len(ops)), (*C.char)(unsafe.Pointer(unsafe.SliceData(data))), C.int(all)))
}
