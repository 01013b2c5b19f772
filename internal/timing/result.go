package timing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Result is the cost of a call.
type Result struct {
	Algorithm string
	Protocol  string
	Time      float64
	Bound     float64 // no schedule takes less on the system
	Slices    int
	// Bottleneck is the busiest link. Its name is empty if nothing is sent.
	Bottleneck Link
	// Extrapolated says that long runs were timed from a part of their repeats.
	Extrapolated bool
}

// Link is the load on one direction of a link, over all slices of a call.
type Link struct {
	Name      string
	Bandwidth float64 // GB/s
	Bytes     float64
	Busy      float64
}

// Time returns the cost of a call whose larger buffer has the given size.
func (p *Program) Time(bytes int64) (Result, error) {
	if err := checkBytes(bytes); err != nil {
		return Result{}, err
	}
	r, _ := p.timeUnder(bytes, math.Inf(1))
	return r, nil
}

func checkBytes(bytes int64) error {
	if bytes < 0 || bytes > MaxBytes {
		return fmt.Errorf("%d bytes, want 0 to %d", bytes, int64(MaxBytes))
	}
	return nil
}

func (p *Program) chunkSize(bytes int64) float64 {
	if p.shape.Chunks == 0 {
		return 0
	}
	return float64(bytes) / float64(p.shape.Chunks)
}

// floor returns a time that the call cannot beat under a protocol, without a walk.
func (p *Program) floor(f *profile, bytes int64) float64 {
	return f.protocol.Launch + max(f.interval(p.chunkSize(bytes)), f.latency)
}

// timeUnder returns the best protocol's cost and profile, or nil if none beats the limit.
func (p *Program) timeUnder(bytes int64, limit float64) (r Result, best *profile) {
	chunkBytes := p.chunkSize(bytes)
	byFloor := slices.SortedStableFunc(slices.Values(p.profiles), func(a, b *profile) int { return cmp.Compare(p.floor(a, bytes), p.floor(b, bytes)) })
	for _, f := range byFloor {
		if p.floor(f, bytes) >= limit {
			break
		}
		k := p.slices(f, float64(bytes), chunkBytes)
		slice := chunkBytes / float64(k)
		if t := f.protocol.Launch + p.pass(f.protocol, slice) + float64(k-1)*f.interval(slice); t < limit {
			limit, best, r.Slices = t, f, k
		}
	}
	if best == nil {
		return r, nil
	}
	r.Algorithm, r.Protocol, r.Time, r.Extrapolated = p.shape.Name, best.protocol.Name, limit, p.longer != nil
	r.Bound = lowerBound(p.system, p.striping, p.shape.Collective, float64(bytes))
	if best.busiest != none {
		r.Bottleneck = p.linkLoad(best, best.busiest, chunkBytes)
	}
	return r, best
}

func (p *Program) linkLoad(f *profile, link int, chunkBytes float64) Link {
	name, bandwidth := p.fabric.Describe(p.links[link].id, p.striping)
	return Link{Name: name, Bandwidth: bandwidth, Bytes: f.chunks[link] * chunkBytes, Busy: f.busy[link] * chunkBytes}
}
