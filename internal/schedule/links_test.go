package schedule_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/internal/schedule"
)

func TestCheckLinksAgreesWithAWalkOfEveryStep(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	peers := func() schedule.Index {
		mod := 1 + rng.Int32N(30)
		return schedule.Index{Base: rng.Int32N(10), Mod: mod, Start: rng.Int32N(mod), Stride: rng.Int32N(mod)}
	}
	verdicts := make(map[bool]int)
	for range 5000 {
		rank, lanes, sound := rng.IntN(40), make([]schedule.Lane, 1+rng.IntN(3)), true
		owners := make(map[[3]int]int)
		for i := range lanes {
			lanes[i].Channel = rng.IntN(2)
			for range rng.IntN(3) {
				r := schedule.Run{Action: schedule.Action(rng.IntN(32)), Times: 1 + rng.Int32N(20), From: peers(), To: peers()}
				lanes[i].Runs = append(lanes[i].Runs, r)
				for repeat := range int(r.Times) {
					for part, peer := range map[schedule.Action]int{schedule.Receive: r.Step(repeat).Sender, schedule.Send: r.Step(repeat).Receiver} {
						if end := [3]int{int(part), peer, lanes[i].Channel}; r.Action.Has(part) {
							owner, taken := owners[end]
							sound, owners[end] = sound && peer != rank && (!taken || owner == i), i
						}
					}
				}
			}
		}
		require.Equal(t, sound, schedule.CheckLinks(rank, lanes) == nil, "rank %d: %+v", rank, lanes)
		verdicts[sound]++
	}
	require.Greater(t, min(verdicts[true], verdicts[false]), 500)
}
