//go:build !amd64 || purego

package kernel

func canStream() bool { return false }

func streamLines(_, _ *byte, _ int) { panic("kernel: this build cannot store past the caches") }

func storeFence() {}
