package memory

import "golang.org/x/sys/unix"

// machineMemory returns the bytes that the process could have, and that it could still take.
func machineMemory() (total, free int) {
	installed, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		installed = assumedMemory
	}
	return besidesGo(installed)
}
