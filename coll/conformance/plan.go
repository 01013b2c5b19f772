package conformance

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/testvectors"
)

// families lists the functions that add cases, each from a file of its own.
var families = []func(*plan){
	addDeclarations, addUndeclared, addField, addContract, addOrdering, addDiagnosis, addGroups, addSplits,
	addInit, addMembership, addLifetime, addStreams, addWindows, addLibrary,
	addVectors, addCalls, addRoots, addTiles, addChunks, addRounding,
}

// sweptRanks is the largest communicator in a sweep over sizes.
const sweptRanks = 17

// A testCase is one program that all its ranks run.
type testCase struct {
	name  string
	ranks int
	slow  bool   // left out of a quick run
	skip  string // why the backend cannot run it, or ""
	// run is one rank's part. It must derive all that it does from its argument and
	// from values that never change: other ranks may be in other processes.
	run func(*rank) error
}

func (c testCase) runRank(ctx context.Context, comm *coll.Comm, seed uint64) error {
	if comm.Size() != c.ranks {
		return fmt.Errorf("the communicator has %d ranks, want %d", comm.Size(), c.ranks)
	}
	name := fnv.New64a()
	_, _ = name.Write([]byte(c.name)) // a hash never fails
	return c.run(newRank(ctx, comm, name.Sum64()+seed))
}

// plan collects the cases for a backend.
type plan struct {
	backend coll.Backend
	info    backend.Info
	widest  int // the most ranks that a sweep can run on
	vectors *testvectors.Vectors
	cases   []testCase
}

// loadVectors shares one copy between runs, which only read it.
var loadVectors = sync.OnceValues(testvectors.Load)

func (p *plan) fill() (err error) {
	if p.vectors, err = loadVectors(); err != nil {
		return err
	}
	for _, add := range families {
		add(p)
	}
	return nil
}

func (p *plan) add(cases ...testCase) { p.cases = append(p.cases, cases...) }

// lacks returns why the backend cannot make the calls, or "".
func (p *plan) lacks(calls ...signature) string {
	for _, s := range calls {
		if s.kind == backend.AllReduceWithBias && !p.info.Features.Has(backend.FeatureBias) {
			return "the backend does not declare FeatureBias"
		}
		if s.kind.Reduces() && !slices.Contains(p.info.Reduces, s.typ) {
			return fmt.Sprintf("the backend does not declare that it reduces %v", s.typ)
		}
	}
	return ""
}

// cannotReduce returns why the backend cannot reduce all of the types, or "".
func (p *plan) cannotReduce(types ...dtype.Type) string {
	for _, t := range types {
		if reason := p.lacks(signature{kind: backend.AllReduce, typ: t}); reason != "" {
			return reason
		}
	}
	return ""
}

// supported returns the calls that the backend declares.
func (p *plan) supported(calls []signature) []signature {
	return slices.DeleteFunc(calls, func(s signature) bool { return p.lacks(s) != "" })
}

// signature is a call with its type and operator. In a sweep, the kind Send stands
// for a Send and a Recv in one group.
type signature struct {
	kind backend.Kind
	typ  dtype.Type
	op   dtype.Op
}

var (
	reducingKinds = []backend.Kind{backend.AllReduce, backend.AllReduceWithBias, backend.Reduce, backend.ReduceScatter}
	allKinds      = slices.Concat(reducingKinds, []backend.Kind{
		backend.Broadcast, backend.AllGather, backend.Gather, backend.Scatter, backend.AllToAll, backend.AllToAllV, backend.Send,
	})
	allOps = []dtype.Op{dtype.Sum, dtype.Prod, dtype.Max, dtype.Min, dtype.Avg, dtype.PreMulSum}
)

// signatures returns each kind with every type and, if it reduces, every operator.
func signatures(kinds ...backend.Kind) []signature {
	var all []signature
	for _, kind := range kinds {
		ops := allOps
		if !kind.Reduces() {
			ops = []dtype.Op{0}
		}
		for _, t := range dtype.Types() {
			for _, op := range ops {
				all = append(all, signature{kind, t, op})
			}
		}
	}
	return all
}

// String returns the signature as part of a case's name.
func (s signature) String() string {
	switch {
	case s.kind == backend.Send:
		return fmt.Sprintf("SendRecv/%v", s.typ)
	case s.op == 0:
		return fmt.Sprintf("%v/%v", s.kind, s.typ)
	}
	return fmt.Sprintf("%v/%v/%v", s.kind, s.typ, s.op)
}

// scales reports whether the result depends on how a multiply rounds.
func (s signature) scales() bool {
	return s.typ.IsFloat() && (s.op == dtype.Avg || s.op == dtype.PreMulSum)
}
