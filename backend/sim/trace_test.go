package sim_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

type traceEvent struct {
	Name, Ph string
	Ts, Dur  float64
	Pid, Tid int
	Args     struct {
		Name, Site, Error string
		Calls             []string
	}
}

func (e traceEvent) span() (from, to time.Duration) {
	from = time.Duration(math.Round(e.Ts * 1000))
	return from, from + time.Duration(math.Round(e.Dur*1000))
}

// tracksOf reads a trace as a viewer does, into slices by "process/thread", and checks that they nest.
func tracksOf(t *testing.T, trace *sim.Trace) map[string][]traceEvent {
	var (
		text bytes.Buffer
		file struct{ TraceEvents []traceEvent }
	)
	require.NoError(t, trace.WriteJSON(&text))
	require.NoError(t, json.Unmarshal(text.Bytes(), &file))
	names, tracks := make(map[[2]int]string), make(map[string][]traceEvent)
	for _, e := range file.TraceEvents {
		if process, thread := names[[2]int{e.Pid}], names[[2]int{e.Pid, e.Tid}]; e.Ph == "X" {
			require.True(t, process != "" && thread != "", "%v has no named track", e)
			track := process + "/" + citedLine.ReplaceAllString(thread, "$1")
			tracks[track] = append(tracks[track], e)
		} else if require.Equal(t, "M", e.Ph); strings.HasSuffix(e.Name, "_name") {
			names[[2]int{e.Pid, e.Tid}] = e.Args.Name
		}
	}
	for track, events := range tracks {
		var start, end time.Duration
		for _, e := range events {
			if from, to := e.span(); e.Name == "waiting for peers" {
				require.True(t, from == start && to <= end, "%s: a wait leaves its call", track)
			} else {
				require.True(t, from >= end && to >= from, "%s: %s overlaps the call before it", track, e.Name)
				start, end = from, to
			}
		}
	}
	return tracks
}

func timelines(tracks map[string][]traceEvent) map[string]string {
	lines := make(map[string]string)
	for track, events := range tracks {
		var parts []string
		for _, e := range events {
			from, to := e.span()
			parts = append(parts, fmt.Sprintf("%s %v-%v", e.Name, from.Seconds(), to.Seconds()))
		}
		lines[track] = strings.Join(parts, "; ")
	}
	return lines
}

func TestATraceHasATrackForEachRankAndStream(t *testing.T) {
	var trace sim.Trace
	resultsOf(t, sim.Options{Trace: &trace}, 2, func(ctx context.Context, c *coll.Comm) bool {
		compute := given(c.Device().NewStream())
		step(compute.Launch(ctx, coll.Kernel{Name: "backward", Go: func(context.Context, *coll.KernelMemory) error {
			time.Sleep(time.Duration(1+2*c.Rank()) * time.Second)
			return nil
		}}))
		var g coll.Group
		g.Add(c, c.Stream(), sumOf(zeros(3)))
		g.Add(c, compute, sumOf(zeros(5)))
		step(g.Do(ctx))
		step(c.Finalize(ctx))
		return true
	})
	tracks := tracksOf(t, &trace)
	assert.Equal(t, map[string]string{
		`rank 0/the stream made at trace_test.go`: `Kernel "backward" 0-1; AllReduce and 1 more 1-3; waiting for peers 1-3`,
		`rank 0/the stream of "comm1"`:            `AllReduce and 1 more 1-3; waiting for peers 1-3`,
		`rank 0/the host, in "comm1"`:             `Finalize 3-3`,
		`rank 1/the stream made at trace_test.go`: `Kernel "backward" 0-3; AllReduce and 1 more 3-3`,
		`rank 1/the stream of "comm1"`:            `AllReduce and 1 more 3-3`,
		`rank 1/the host, in "comm1"`:             `Finalize 3-3`,
	}, timelines(tracks))
	args := tracks[`rank 1/the stream of "comm1"`][0].Args
	assert.Equal(t, []string{`AllReduce, 3 float32, call 1, as rank 1 of "comm1"`, `AllReduce, 5 float32, call 2, as rank 1 of "comm1"`}, args.Calls)
	assert.Regexp(t, `^trace_test.go:\d+$`, args.Site)
}

func TestATraceShowsWhatIsStuckAndWhatFailed(t *testing.T) {
	var trace sim.Trace
	stuck := resultsOf(t, sim.Options{Trace: &trace}, 2, func(ctx context.Context, c *coll.Comm) (stuck map[string]string) {
		if c.Rank() == 1 {
			time.Sleep(2 * time.Second)
			stuck = timelines(tracksOf(t, &trace))
			time.Sleep(time.Second)
		}
		assert.ErrorIs(t, c.Do(ctx, coll.Send(zeros(1), 1-c.Rank())), coll.ErrDeadlock)
		return stuck
	})[1]
	const track = `rank 0/the stream of "comm1"`
	assert.Equal(t, map[string]string{track: "Send to rank 1 (unfinished) 0-2; waiting for peers 0-2"}, stuck)
	tracks := tracksOf(t, &trace)
	assert.Equal(t, "Send to rank 1 (failed) 0-3; waiting for peers 0-3", timelines(tracks)[track])
	assert.Contains(t, tracks[track][0].Args.Error, "rank 1 waits in Send to rank 0")
}

func TestSlicesNestInRealTimeWhileATraceIsRead(t *testing.T) {
	const ranks, rounds = 4, 50
	var trace sim.Trace
	require.NoError(t, coll.Run(t.Context(), sim.New(&sim.Options{Trace: &trace}), ranks, nil, func(ctx context.Context, c *coll.Comm) error {
		x, y := deviceZeros(ctx, c, 20_000), deviceZeros(ctx, c, 20_000)
		for round := range rounds {
			step(c.Enqueue(ctx, c.Stream(), sumOf(x)))
			step(c.Do(ctx, coll.Send(x, (c.Rank()+1)%ranks), coll.Recv(y, (c.Rank()+ranks-1)%ranks)))
			if round == 10*c.Rank() {
				step(trace.WriteJSON(io.Discard))
			}
		}
		return nil
	}))
	tracks := tracksOf(t, &trace)
	assert.Len(t, tracks, ranks)
	for _, events := range tracks {
		assert.Len(t, slices.DeleteFunc(events, func(e traceEvent) bool { return e.Name == "waiting for peers" }), 2+2*rounds)
	}
}

func TestNamesStayInertInATrace(t *testing.T) {
	const odd = "\"}]</script>\\\n\x01\xff\u2028%s"
	var trace sim.Trace
	err := coll.Run(t.Context(), sim.New(&sim.Options{Trace: &trace}), 1, named(odd), func(ctx context.Context, c *coll.Comm) error {
		step(c.Stream().Launch(ctx, coll.Kernel{Name: odd, Go: func(context.Context, *coll.KernelMemory) error { return errors.New(odd) }}))
		return c.Stream().Launch(ctx, coll.Kernel{Name: strings.Repeat("é", 1<<16), Go: idleKernel})
	})
	require.ErrorContains(t, err, "failed: \"}]</script>")
	events := tracksOf(t, &trace)[fmt.Sprintf("rank 0/the stream of %q", odd)]
	require.Len(t, events, 2)
	assert.Equal(t, fmt.Sprintf("Kernel %q (failed)", odd), events[0].Name)
	assert.Equal(t, `Kernel "`+strings.Repeat("é", 96)+"...", events[1].Name)
}

func TestAnEmptyTraceAndBadWriters(t *testing.T) {
	assert.Empty(t, tracksOf(t, new(sim.Trace)))
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	assert.ErrorIs(t, new(sim.Trace).WriteJSON(writer), io.ErrClosedPipe)
	assert.ErrorContains(t, new(sim.Trace).WriteJSON(nil), "is nil")
	assert.ErrorContains(t, (*sim.Trace)(nil).WriteJSON(io.Discard), "is nil")
}
