package algo

import (
	"fmt"
	"strings"
)

// An Algorithm makes the schedule for a call. For a collective or a number of ranks
// that it does not serve, its error wraps [errors.ErrUnsupported].
type Algorithm func(Params) (*Schedule, error)

// Params is what an [Algorithm] is asked for. It ignores the fields that it has no use for.
type Params struct {
	Collective Collective
	Ranks      int
	Root       int
	// RanksPerNode groups consecutive ranks into nodes. 0 puts all on one.
	RanksPerNode int
	// Pieces is the depth of a pipeline. 0 means 1.
	Pieces int
	// Radix is the fan-out of a binomial tree. 0 means 2.
	Radix int
}

// Entry describes an algorithm that this package ships.
type Entry struct {
	Name        string
	Summary     string
	Collectives []Collective
	Build       Algorithm
}

// Catalog lists the shipped algorithms.
func Catalog() []Entry {
	return []Entry{
		{"ring", "NCCL's ring", []Collective{AllReduce, Reduce, ReduceScatter, Broadcast, AllGather}, Ring},
	}
}

// Lookup finds a shipped algorithm by name, in either letter case.
func Lookup(name string) (Entry, error) {
	var names []string
	for _, e := range Catalog() {
		if strings.EqualFold(e.Name, name) {
			return e, nil
		}
		names = append(names, e.Name)
	}
	return Entry{}, fmt.Errorf("algo: unknown algorithm %q, want one of %s", name, strings.Join(names, ", "))
}
