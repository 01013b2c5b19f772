package coll

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// registry is the set of things of one kind that a Device or a Comm owns.
type registry[T comparable] struct {
	mu     sync.Mutex
	serial map[T]int
	added  int
	sealed bool
}

// add reports false, and adds nothing, once the registry is sealed.
func (r *registry[T]) add(item T) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sealed {
		return false
	}
	if r.serial == nil {
		r.serial = make(map[T]int)
	}
	r.added++
	r.serial[item] = r.added
	return true
}

func (r *registry[T]) remove(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.serial, item)
}

// any reports whether an item passes a test.
func (r *registry[T]) any(test func(T) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for item := range r.serial {
		if test(item) {
			return true
		}
	}
	return false
}

// list returns the items, oldest first.
func (r *registry[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Keys(r.serial), func(a, b T) int { return cmp.Compare(r.serial[a], r.serial[b]) })
}

// seal empties the registry for good and returns what it held, oldest first.
func (r *registry[T]) seal() []T {
	r.mu.Lock()
	r.sealed = true
	r.mu.Unlock()
	items := r.list()
	for _, item := range items {
		r.remove(item)
	}
	return items
}
