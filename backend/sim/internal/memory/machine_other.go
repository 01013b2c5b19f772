//go:build !linux && !darwin && !windows

package memory

// machineMemory returns the bytes that the process could have, and that it could still take.
func machineMemory() (total, free int) { return besidesGo(assumedMemory) }
