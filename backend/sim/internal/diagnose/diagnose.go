// Package diagnose turns snapshots of a failure into errors that explain it. It
// has no state, and its text stays a few lines long for any number of ranks.
package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/match"
)

// Call is a snapshot of one rank's call. The zero Call is none.
type Call struct {
	match.Header
	Comm  string
	Rank  int
	Seq   int // 0 before the call has started
	Site  backend.Site
	Label string // a kernel's name
	// Fields are further values that ranks must agree on.
	Fields []Field
}

// Field is a named value of a call.
type Field struct{ Name, Value string }

// Name returns the call as errors name it, such as "AllReduce" or "Send to rank 1".
func (c *Call) Name() string {
	switch {
	case c.Label != "":
		return fmt.Sprintf("%v %q", c.Kind, c.Label)
	case !c.Kind.Pairwise():
		return c.Kind.String()
	case c.Kind.Incoming():
		return fmt.Sprintf("%v from rank %d", c.Kind, c.Peer)
	}
	return fmt.Sprintf("%v to rank %d", c.Kind, c.Peer)
}

// String returns the call with its place, such as `AllReduce (call 3 of "comm1", main.go:12)`.
func (c *Call) String() string {
	switch {
	case c.Comm == "":
		return fmt.Sprintf("%s (%v)", c.Name(), c.Site)
	case c.Seq == 0:
		return fmt.Sprintf("%s (%q, %v)", c.Name(), c.Comm, c.Site)
	}
	return fmt.Sprintf("%s (%s, %v)", c.Name(), c.number(), c.Site)
}

func (c *Call) number() string {
	switch {
	case c.Comm == "":
		return c.Kind.String()
	case c.Seq == 0:
		return fmt.Sprintf("%v of %q", c.Kind, c.Comm)
	case c.Kind == backend.WaitSignal:
		return fmt.Sprintf("wait %d of %q", c.Seq, c.Comm)
	case c.Kind.Pairwise():
		return fmt.Sprintf("transfer %d of %q", c.Seq, c.Comm)
	}
	return fmt.Sprintf("call %d of %q", c.Seq, c.Comm)
}

// Finding is an error that is not yet addressed to a rank.
type Finding struct {
	backend.Error
	// Reason completes "rank 3 ..." for the peers of a rank that the finding revokes.
	Reason string
}

// For returns the finding as the error of a call.
func (f *Finding) For(c *Call) *backend.Error {
	e := f.Error
	e.Call, e.Rank, e.Comm, e.Seq, e.Site = c.Kind.String(), c.Rank, c.Comm, c.Seq, c.Site
	return &e
}

// maxLines bounds each list in an explanation.
const maxLines = 6

// list returns lines, each after a newline, with the surplus folded into one.
func list(lines []string, what string) string {
	if surplus := len(lines) - (maxLines - 1); surplus > 1 {
		lines = append(lines[:maxLines-1:maxLines-1], fmt.Sprintf("and %d more %s", surplus, what))
	}
	return "\n" + strings.Join(lines, "\n")
}

// places returns distinct sites as "a.go:1, b.go:2".
func places(sites []backend.Site) string {
	const most = 3
	var names []string
	for _, s := range sites {
		if name := s.String(); !slices.Contains(names, name) {
			if len(names) == most {
				return strings.Join(names, ", ") + " and elsewhere"
			}
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
