package msccl

import (
	"encoding/xml"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// element is a start tag. Its methods keep the first mistake in err.
type element struct {
	name       string
	line       int
	attributes []xml.Attr
	err        error
}

func (e *element) fail(format string, args ...any) {
	if e.err == nil {
		e.err = errorAt(e.line, "<%s> "+format, append([]any{e.name}, args...)...)
	}
}

func (e *element) lookup(key string) (value string, found bool) {
	for i := range e.attributes {
		if a := &e.attributes[i]; len(a.Name.Local) == len(key) && a.Name.Space == "" && strings.EqualFold(a.Name.Local, key) {
			if found {
				e.fail("has %s twice", key)
			}
			value, found = a.Value, true
		}
	}
	return value, found
}

func (e *element) has(key string) bool {
	_, found := e.lookup(key)
	return found
}

// word returns a required attribute, trimmed and in lower case.
func (e *element) word(key string) string {
	value, found := e.lookup(key)
	if !found {
		e.fail("lacks the attribute %s", key)
	}
	return strings.ToLower(strings.TrimSpace(value))
}

func (e *element) number64(key string, least, most int64) int64 {
	text, base := e.word(key), 10
	if strings.HasPrefix(text, "0x") {
		base = 0
	}
	n, err := strconv.ParseInt(text, base, 64)
	if err != nil || n < least || n > most {
		e.fail("has %s=%.40q, want a whole number from %d to %d", key, text, least, most)
		return least
	}
	return n
}

func (e *element) number(key string, least, most int) int {
	return int(e.number64(key, int64(least), int64(most)))
}

func (e *element) flag(key string) bool { return oneOf(e, key, truthValues) }

var truthValues = map[string]bool{"0": false, "1": true, "false": false, "true": true}

func oneOf[T any](e *element, key string, choices map[string]T) T {
	text := e.word(key)
	choice, ok := choices[text]
	if !ok {
		e.fail("has %s=%.40q, want one of %s", key, text, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return choice
}
