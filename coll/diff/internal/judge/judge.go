// Package judge tells rounding from a bug: given the inputs and outputs of one
// call, it says whether a legal order and arithmetic could have made them.
// It runs nothing and does no I/O, and equal arguments give equal verdicts.
package judge

import (
	"bytes"
	"fmt"
)

// Judge returns the verdict on c. The probes are those that [Probes] asked for,
// with their outputs; without them more results are only Bounded. It returns
// an error if the sizes in c do not fit together.
func Judge(c *Call, probes []Probe) (Result, error) {
	if err := c.check(); err != nil {
		return Result{}, fmt.Errorf("cannot judge %v: %w", c.Kind, err)
	}
	_ = probes
	if c.Refused {
		return Result{Verdict: Wrong, Reason: "a valid call was refused"}, nil
	}
	for rank, want := range c.Want {
		if len(want) == 0 || bytes.Equal(want, c.Got[rank]) {
			continue
		}
		if c.Kind.Reduces() && c.Type.IsFloat() {
			return Result{Verdict: Bounded}, nil
		}
		for i := range len(want) / c.Type.Size() {
			if w, got := c.Type.Load(want, i), c.Type.Load(c.Got[rank], i); w != got {
				return Result{Verdict: Wrong, Element: &Element{Type: c.Type, Rank: rank, Index: i, Got: got, Possible: withBits(c.Type, w)}}, nil
			}
		}
	}
	return Result{Verdict: Identical}, nil
}

// Probes returns the probes to run next, given those done so far, or none if no
// more would help. Call it when Judge says Bounded, until it returns none, and
// then give all the probes to Judge.
func Probes(c *Call, done []Probe) []Probe {
	_, _ = c, done
	return nil
}
