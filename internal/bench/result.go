package bench

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// row is one line of the table: a size, out of place and in place.
type row struct {
	series
	shape
	results [2]result
}

func (r row) bytes() int { return r.span() * r.typ.Size() }

// result is one measurement. Times are in microseconds for each call.
type result struct {
	time, algBandwidth, busBandwidth float64
	checked                          bool
	wrong                            int
	spread                           *spread // with -I
}

// collect combines the workers' measurements, and adds them to the summary.
func (r *run) collect(l layout, checked bool, wrong int) result {
	times := make([]float64, len(r.workers))
	for t, w := range r.workers {
		times[t] = microseconds(w.elapsed, r.Iterations*r.Grouped)
		if checked && w.sawWrong {
			r.summary.failedChecks++
		}
	}
	res := result{time: average(times, r.Average), checked: checked, wrong: wrong}
	res.algBandwidth, res.busBandwidth = r.collective.bandwidth(l.shape, l.typ, r.ranks(), res.time)
	if r.CPUTime == 1 {
		res.time = microseconds(r.workers[0].issuing, r.Iterations*r.Grouped)
	}
	if r.PerIteration == 1 {
		slowest := make([]float64, r.Iterations)
		for _, w := range r.workers {
			for i, sample := range w.samples {
				slowest[i] = max(slowest[i], microseconds(sample, r.Grouped))
			}
		}
		res.spread = newSpread(slowest, r.SkippedFirst)
	}
	r.summary.wrong += wrong
	r.summary.busBandwidthSum += res.busBandwidth
	r.summary.results++
	return res
}

func microseconds(d time.Duration, calls int) float64 { return float64(d) / 1e3 / float64(calls) }

func average(times []float64, how int) float64 {
	switch how {
	case averageFirst:
		return times[0]
	case averageMin:
		return slices.Min(times)
	case averageMax:
		return slices.Max(times)
	}
	sum := 0.0
	for _, t := range times {
		sum += t
	}
	return sum / float64(len(times))
}

// spread is the statistics of single iterations, as the JSON report has them.
type spread struct {
	Skipped   int       `json:"skipped_iterations"`
	Min       decimal   `json:"min_us"`
	Max       decimal   `json:"max_us"`
	Mean      decimal   `json:"avg_us"`
	P50       decimal   `json:"p50_us"`
	P95       decimal   `json:"p95_us"`
	P99       decimal   `json:"p99_us"`
	Deviation decimal   `json:"stdev_us"`
	Variation decimal   `json:"cv_pct"`
	Times     []decimal `json:"times_us"`
}

func newSpread(times []float64, skip int) *spread {
	sorted := slices.Sorted(slices.Values(times[skip:]))
	n, mean := len(sorted), average(sorted, averageMean)
	nearestRank := func(percent int) decimal { return decimal(sorted[(n*percent+99)/100-1]) }
	squares := 0.0
	for _, t := range sorted {
		squares += (t - mean) * (t - mean)
	}
	s := &spread{
		Skipped: skip, Min: decimal(sorted[0]), Max: decimal(sorted[n-1]), Mean: decimal(mean),
		P50: decimal(sorted[n/2]), P95: nearestRank(95), P99: nearestRank(99), Deviation: decimal(math.Sqrt(squares / float64(n))),
	}
	if mean > 0 {
		s.Variation = 100 * s.Deviation / s.Mean
	}
	for _, t := range times {
		s.Times = append(s.Times, decimal(t))
	}
	return s
}

// summary is the footer's content.
type summary struct {
	complete        bool
	failedChecks    int // counted for each worker, as nccl-tests does
	wrong           int // elements
	busBandwidthSum float64
	results         int
	minBandwidth    *float64
}

func (s summary) busBandwidth() float64 { return s.busBandwidthSum / float64(s.results) }

// tooSlow allows nccl-tests' margin of a tenth.
func (s summary) tooSlow() bool {
	return s.minBandwidth != nil && s.busBandwidth() < 0.9**s.minBandwidth
}

func (s summary) verdict() error {
	switch {
	case s.wrong > 0:
		return fmt.Errorf("%w: %d elements were wrong", ErrFailed, s.wrong)
	case s.complete && s.tooSlow():
		return fmt.Errorf("%w: the mean bus bandwidth, %.6g GB/s, is under 90%% of NCCL_TESTS_MIN_BW=%g", ErrFailed, s.busBandwidth(), *s.minBandwidth)
	}
	return nil
}
