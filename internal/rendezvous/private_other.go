//go:build !unix

package rendezvous

import "io/fs"

// isPrivate trusts Windows, where the temporary and configuration directories are the user's own.
func isPrivate(fs.FileInfo) bool { return true }
