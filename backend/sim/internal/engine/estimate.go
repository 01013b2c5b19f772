package engine

import (
	"errors"
	"time"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/backend/sim/internal/plan"
	"github.com/goccl/goccl/internal/tuning"
)

// Estimate implements backend.Estimator. A device runs its collectives one after
// another, and the group takes as long as its busiest device.
func (m *Member) Estimate(l *backend.Launch) (time.Duration, error) {
	e := m.engine
	e.mu.Lock()
	defer e.unlock()
	planner := &e.settings.Planner
	busy := make(map[*device]time.Duration)
	var longest time.Duration
	for i := range l.Calls {
		call := &l.Calls[i]
		if err := e.refusal(call, l.Site); err != nil {
			return 0, err
		}
		member, collective := call.Conn.(*Member), plan.Collective(call.Kind)
		if collective == 0 {
			continue
		}
		c := tuning.Call{Collective: collective, Ranks: member.Size(), RanksPerNode: planner.RanksPerNode, Bytes: call.Count * call.Type.Size()}
		if collective.Blocked() {
			c.Bytes *= c.Ranks
		}
		c.Ring, c.Tree = planner.Choice.Permits(collective)
		busy[member.device] += e.settings.System.Time(c)
		longest = max(longest, busy[member.device])
	}
	if len(busy) == 0 {
		return 0, m.refuse(errors.ErrUnsupported, "Group.Estimate", "NCCL's model knows none of the group's calls")
	}
	return longest, nil
}
