package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/verify"
	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/internal/schedule"
)

// algorithmListMarks tell NCCL_ALGO's syntax from a name.
const algorithmListMarks = ":;,^"

// chooseAlgorithm turns --algo, which is in o.Algorithm, into the options that it stands for.
func (f *backendFlags) chooseAlgorithm(o *sim.Options) error {
	name := strings.TrimSpace(o.Algorithm)
	entry, err := algo.Lookup(name)
	switch {
	case name == "", entry.Name == "ring":
	case entry.Name == "tree": // only AllReduce has one, so NCCL's own "tree" would fail every other call
		o.Algorithm = "allreduce:tree"
	case err == nil:
		o.Algorithm, o.Custom = "", make(map[algo.Collective]algo.Algorithm)
		for _, c := range entry.Collectives {
			o.Custom[c] = f.tuned(entry.Build)
		}
		return f.checkServes(entry.Collectives...)
	case isScheduleFile(name):
		return f.chooseFile(o, name)
	case !strings.ContainsAny(name, algorithmListMarks):
		return fmt.Errorf("--algo: %w", err)
	}
	return nil
}

func (f *backendFlags) chooseFile(o *sim.Options, path string) error {
	s, err := readScheduleFile(path)
	if err != nil {
		return err
	}
	if err := verify.Check(s, nil).Err(); err != nil {
		return checkFailed(fmt.Errorf("%s: %w", path, err))
	}
	spec := s.Spec()
	o.Algorithm, o.Schedules, f.fileRanks = "", []*algo.Schedule{s}, spec.Ranks
	o.Custom = map[algo.Collective]algo.Algorithm{spec.Collective: f.tuned(func(algo.Params) (*algo.Schedule, error) {
		return nil, fmt.Errorf("%s is for %d ranks: %w", path, spec.Ranks, errors.ErrUnsupported)
	})}
	return f.checkServes(spec.Collective)
}

// tuned gives an algorithm its flags. Where one collective is timed, it forbids falling back
// on the built-in algorithm, whose time would pass for this one's.
func (f *backendFlags) tuned(build algo.Algorithm) algo.Algorithm {
	return func(p algo.Params) (*algo.Schedule, error) {
		p.Pieces, p.Radix = f.pieces, f.radix
		s, err := build(p)
		if err != nil && f.timed != "" {
			err = errors.New(err.Error())
		}
		return s, err
	}
}

func (f *backendFlags) checkServes(served ...algo.Collective) error {
	if f.timed == "" {
		return nil
	}
	c, err := schedule.ParseCollective(strings.TrimSuffix(strings.ToLower(f.timed), "_perf"))
	if err != nil || !slices.Contains(served, c) {
		return fmt.Errorf("--algo %s is for %v, not for %s", f.options.Algorithm, served, f.timed)
	}
	return nil
}
