//go:build !(cgo && linux && (amd64 || arm64))

package native

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

// Available returns why this build cannot load libraries.
func Available() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("NCCL and RCCL need Linux on amd64 or arm64, and this program is for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return fmt.Errorf("this program was built for %s without cgo; build it with CGO_ENABLED=1 and a C compiler", runtime.GOOS)
}

// Open fails, so nothing below is ever given a library.
func Open(string) (Object, error) { return 0, Available() }

// Symbol finds nothing.
func (Object) Symbol(string) uint64 { return 0 }

// FileOf finds nothing.
func FileOf(uint64) string { return "" }

// Getenv reads the environment.
func Getenv(name string) string { return os.Getenv(name) }

// Calloc needs cgo.
func Calloc(int) uint64 { panic(Available()) }

// Free needs cgo.
func Free(uint64) { panic(Available()) }

// Sleep blocks the goroutine.
func Sleep(d time.Duration) { time.Sleep(d) }

// Yield lets another goroutine have the processor.
func Yield() { runtime.Gosched() }

func prototype(string) int { return -1 }

func (*Table) run(ops []Op, _ Data, _ int) int {
	for i := range ops {
		ops[i].Result = Unresolved
	}
	return 0
}
