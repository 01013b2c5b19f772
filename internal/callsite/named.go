package callsite

import "sync"

type place struct {
	file string
	line int
}

// maxNamed bounds the places that a process remembers.
const maxNamed = 1 << 16

var named struct {
	sync.Mutex
	places  []place
	numbers map[place]uintptr // from 1
}

// Named returns a site for a place outside this program's Go code. Line is 0 if it is
// unknown. After 65,536 different places it returns the zero site.
func Named(file string, line int) [2]uintptr {
	named.Lock()
	defer named.Unlock()
	p := place{file, line}
	if named.numbers[p] == 0 && len(named.places) < maxNamed {
		if named.numbers == nil {
			named.numbers = make(map[place]uintptr)
		}
		named.places = append(named.places, p)
		named.numbers[p] = uintptr(len(named.places))
	}
	return [2]uintptr{0, named.numbers[p]}
}

// Name returns the place of a site from [Named], or "" and 0 for any other.
func Name(site [2]uintptr) (file string, line int) {
	named.Lock()
	defer named.Unlock()
	if site[0] != 0 || site[1]-1 >= uintptr(len(named.places)) {
		return "", 0
	}
	p := named.places[site[1]-1]
	return p.file, p.line
}
