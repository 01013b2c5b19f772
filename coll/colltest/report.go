package colltest

import (
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/ranklist"
)

const noRank = -1

type entryKind uint8

const (
	logLine entryKind = iota
	failure
	skip
)

// maxFailures bounds the distinct failures that are printed whole.
const maxFailures = 10

// report gathers what the ranks say. Ranks that say the same share an entry, so that
// one mismatch among 1,000 ranks is printed once.
type report struct {
	mu      sync.Mutex
	entries []*entry
	byText  map[entryKey][]*entry
}

type entryKey struct {
	kind entryKind
	text string
}

type entry struct {
	kind  entryKind
	text  string // as its lowest rank said it
	first int    // that rank
	ranks map[int]bool
}

// addressee is the one part in which ranks' errors for one finding differ.
var addressee = regexp.MustCompile(`(coll: \S+) on rank \d+:`)

func (r *report) add(rank int, kind entryKind, text string) {
	key := entryKey{kind, addressee.ReplaceAllString(text, "$1:")}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A rank that repeats itself gets a further entry; it is in a prefix of them.
	same := r.byText[key]
	at := sort.Search(len(same), func(i int) bool { return !same[i].ranks[rank] })
	if at == len(same) {
		if r.byText == nil {
			r.byText = make(map[entryKey][]*entry)
		}
		same = append(same, &entry{kind: kind, text: text, first: rank, ranks: make(map[int]bool)})
		r.byText[key], r.entries = same, append(r.entries, same[at])
	}
	e := same[at]
	if e.ranks[rank] = true; rank < e.first {
		e.text, e.first = text, rank
	}
}

func (e *entry) String() string {
	if e.first == noRank {
		return "colltest: " + e.text
	}
	return ranklist.Format(slices.Sorted(maps.Keys(e.ranks))) + ": " + e.text
}

// lostPeer reports whether the entry is about another rank's failure.
func (e *entry) lostPeer() bool {
	return e.kind == failure && strings.Contains(e.text, ": "+backend.ErrRemote.Error()+": ")
}

// deliver passes the entries on in the order that they came, but with lost peers after
// their causes. It ends the test if a rank skipped.
func (r *report) deliver(t testing.TB) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	skipped := slices.IndexFunc(r.entries, func(e *entry) bool { return e.kind == skip })
	failures, unprinted := 0, make(map[int]bool)
	for _, consequences := range []bool{false, true} {
		for _, e := range r.entries {
			switch {
			case e.lostPeer() != consequences || e.kind == skip:
			case e.kind == logLine, consequences && skipped >= 0:
				t.Log(e)
			case failures < maxFailures:
				failures++
				t.Error(e)
			default:
				maps.Copy(unprinted, e.ranks)
			}
		}
	}
	if delete(unprinted, noRank); len(unprinted) > 0 {
		t.Errorf("colltest: %s had further failures", ranklist.Format(slices.Sorted(maps.Keys(unprinted))))
	}
	if skipped >= 0 {
		t.Skip(r.entries[skipped])
	}
}
