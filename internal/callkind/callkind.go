// Package callkind gives kinds to the methods that goccl's backends order and report like
// calls, though no [backend.Launch] holds them. Package backend keeps their numbers free.
package callkind

import "github.com/goccl/goccl/backend"

// The methods.
const (
	Sync backend.Kind = backend.Free + 1 + iota
	Init
	Split
	Shrink
	Grow
	Finalize
	Suspend
	Resume
	RegisterWindow
)
