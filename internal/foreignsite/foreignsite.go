// Package foreignsite numbers places in other processes' programs, so that a
// backend.Site can stand for one.
package foreignsite

import "sync"

// mark is no return address: the first page is never mapped.
const mark = 1

// maxPlaces bounds the table. Further places are unknown.
const maxPlaces = 1 << 16

type place struct {
	file string
	line int
}

var (
	mu      sync.Mutex
	places  []place
	numbers = make(map[place]int)
)

// Of returns the site that stands for a line of a file.
func Of(file []byte, line int) [2]uintptr {
	mu.Lock()
	defer mu.Unlock()
	number, known := numbers[place{string(file), line}]
	if !known {
		if len(file) == 0 || len(places) == maxPlaces {
			return [2]uintptr{}
		}
		p := place{string(file), line}
		number, numbers[p], places = len(places), len(places), append(places, p)
	}
	return [2]uintptr{mark, uintptr(number)}
}

// Position returns the place of a site from Of, and reports false for any other.
func Position(site [2]uintptr) (file string, line int, ok bool) {
	if site[0] != mark {
		return "", 0, false
	}
	mu.Lock()
	defer mu.Unlock()
	if site[1] >= uintptr(len(places)) {
		return "", 0, false
	}
	return places[site[1]].file, places[site[1]].line, true
}
