//go:build (amd64 || arm64) && gc && !purego

package callsite

// Caller returns the return addresses of its caller and of that one's caller.
// Its caller must be marked go:noinline.
func Caller() [2]uintptr
