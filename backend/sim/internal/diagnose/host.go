package diagnose

import (
	"fmt"

	"github.com/goccl/goccl/backend"
)

// HostUse is a call's use of some bytes of one of its Host buffers.
type HostUse struct {
	Call
	Write    bool
	From, To int
}

// SharedHostMemory explains two ranks whose parts of one call use the same Go memory.
func SharedHostMemory(a, b HostUse) *Finding {
	if a.Rank > b.Rank {
		a, b = b, a
	}
	f := &Finding{Error: backend.Error{Class: backend.ErrRace, Ranks: []int{a.Rank, b.Rank}}}
	f.Detail = fmt.Sprintf("ranks %d and %d pass the same Go memory to %s", a.Rank, b.Rank, a.number())
	for _, use := range []HostUse{a, b} {
		verb, buffer := "reads", "input"
		if use.Write {
			verb, buffer = "writes", "output"
		}
		f.Detail += fmt.Sprintf("\nrank %d's %s at %v %s it as bytes [%d:%d] of its %s", use.Rank, use.Name(), use.Site, verb, use.From, use.To, buffer)
		f.Accesses = append(f.Accesses, backend.Access{
			Call: use.Kind.String(), Comm: use.Comm, Seq: use.Seq, Site: use.Site, Write: use.Write, From: use.From, To: use.To,
		})
	}
	f.Reason = "failed in a data race on " + a.number()
	f.Hint = "each rank needs an output of its own; look for a slice made outside the rank's function"
	return f
}
