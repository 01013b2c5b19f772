package algo_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/verify"
	"github.com/goccl/goccl/internal/schedule"
)

func form(s *algo.Schedule) *schedule.Schedule { return (*schedule.Schedule)(s) }

func assertListing(t *testing.T, file string, s *algo.Schedule) {
	t.Helper()
	want, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	assert.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), s.String())
}

// requireRight holds a schedule to the verifier, which must warn just if the ranks' bits may differ.
func requireRight(t require.TestingT, s *algo.Schedule, bitsDiffer bool) {
	report := verify.Check(s, nil)
	require.NoError(t, report.Err(), s)
	require.Equal(t, bitsDiffer, len(report.Findings) > 0, "%v\n%v", report, s)
	for rank := range s.Spec().Ranks {
		require.NoError(t, schedule.CheckLinks(rank, form(s).Lanes(rank)), s)
	}
}

// execute takes every step in an order that links of some capacity allow, and reports whether
// all could be taken. Pick chooses which of n lanes to try next.
// What take returns for a step is its message, if it sends, and goes to the steps after it.
func execute[T any](s *algo.Schedule, capacity int, pick func(n int) int, take func(rank, lane int, step schedule.Step, message T, after []T) T) bool {
	type lane struct {
		schedule.Cursor
		rank, number, channel int
		done                  []T
	}
	var all []*lane
	byRank, links := make([][]*lane, s.Spec().Ranks), make(map[[3]int][]T)
	for rank := range byRank {
		for i, l := range form(s).Lanes(rank) {
			byRank[rank] = append(byRank[rank], &lane{Cursor: form(s).Cursor(rank, i), rank: rank, number: i, channel: l.Channel})
		}
		all = append(all, byRank[rank]...)
	}
	try := func(l *lane) bool {
		step, ok := l.Peek()
		in, out := [3]int{step.Sender, l.rank, l.channel}, [3]int{l.rank, step.Receiver, l.channel}
		if !ok || step.Action.Has(schedule.Receive) && len(links[in]) == 0 || step.Action.Has(schedule.Send) && len(links[out]) >= capacity {
			return false
		}
		var after []T
		for _, d := range step.After {
			done := byRank[l.rank][d.Lane].done
			if len(done) <= d.At(step.Repeat) {
				return false
			}
			after = append(after, done[d.At(step.Repeat)])
		}
		var message T
		if step.Action.Has(schedule.Receive) {
			message, links[in] = links[in][0], links[in][1:]
		}
		result := take(l.rank, l.number, step, message, after)
		if l.done = append(l.done, result); step.Action.Has(schedule.Send) {
			links[out] = append(links[out], result)
		}
		l.Advance()
		return true
	}
	for stuck := 0; stuck < len(all); { // those before stuck have failed since the last step
		i := stuck + pick(len(all)-stuck)
		if try(all[i]) {
			stuck = 0
			continue
		}
		all[stuck], all[i] = all[i], all[stuck]
		stuck++
	}
	for _, l := range all {
		if _, more := l.Peek(); more {
			return false
		}
	}
	return true
}
