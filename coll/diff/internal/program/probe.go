package program

import (
	"github.com/goccl/goccl/coll/diff/internal/judge"
)

// Probing is a program of probes. Each takes its call's place in a copy of that
// call's group, since the rest of a group can change the order of reduction.
type Probing struct {
	Program
	original *Program
	steps    map[[2]int]int // by original step and the probe's number
	probes   map[[3]int]*judge.Probe
}

// NewProbing returns an empty program of probes for the calls of p.
func NewProbing(p *Program) *Probing {
	return &Probing{
		Program:  Program{Ranks: p.Ranks, Colors: p.Colors, Keys: p.Keys},
		original: p, steps: make(map[[2]int]int), probes: make(map[[3]int]*judge.Probe),
	}
}

// Add adds the probes for one call. The calls of a group share their steps.
func (p *Probing) Add(at Place, probes []judge.Probe) {
	for i := range probes {
		s, ok := p.steps[[2]int{at.Step, i}]
		if !ok {
			step := p.original.Steps[at.Step]
			step.Calls = cloneCalls(step.Calls)
			s, p.Steps = len(p.Steps), append(p.Steps, step)
			p.steps[[2]int{at.Step, i}] = s
		}
		c, probe := &p.Steps[s].Calls[at.Call], &probes[i]
		for rank, member := range at.Members {
			c.Send[member] = probe.Inputs[rank]
			if c.Bias != nil {
				c.Bias[member] = probe.Biases[rank]
			}
			if c.Scalars != nil {
				c.Scalars[member] = probe.Scalars[rank]
			}
		}
		p.probes[[3]int{s, at.Call, at.Members[0]}] = probe
	}
}

// Fill gives the probes their outputs.
func (p *Probing) Fill(observations []Observation) {
	for _, o := range observations {
		if probe := p.probes[[3]int{o.Place.Step, o.Place.Call, o.Place.Members[0]}]; probe != nil {
			probe.Got = make([][]byte, len(o.Parts))
			for rank, part := range o.Parts {
				probe.Got[rank] = part.Recv
			}
		}
	}
}
