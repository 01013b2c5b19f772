package engine

import (
	"slices"

	"github.com/goccl/goccl/backend/sim/internal/diagnose"
	"github.com/goccl/goccl/backend/sim/internal/match"
	"github.com/goccl/goccl/backend/sim/internal/plan"
)

// keepApart checks that no rank of some matched calls writes Go memory that another
// of them uses. A rank's own buffers have been checked, and devices share no memory.
func (e *Engine) keepApart(c *comm, calls []*match.Call[*op]) bool {
	onHost := func(call *match.Call[*op]) bool { return call.Owner.onHost }
	if !slices.ContainsFunc(calls, onHost) || len(calls) == 2 && calls[0].Rank == calls[1].Rank {
		return true
	}
	for _, call := range calls {
		e.compared = append(e.compared, &call.Owner.buffers)
	}
	o, found := c.sharing.Find(e.compared)
	clear(e.compared)
	if e.compared = e.compared[:0]; !found {
		return true
	}
	from, to := max(o.Output.From, o.Other.From), min(o.Output.To, o.Other.To)
	side := func(r plan.Range, write bool) diagnose.HostUse {
		return diagnose.HostUse{Call: calls[r.Rank].Owner.snapshot(), Write: write, From: int(from - r.From), To: int(to - r.From)}
	}
	e.failAll(calls, diagnose.SharedHostMemory(side(o.Output, true), side(o.Other, o.OtherWrites)))
	return false
}
