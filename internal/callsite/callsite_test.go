package callsite_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/callsite"
)

type library struct{ site backend.Site }

//go:noinline
func (l *library) call() { l.site = callsite.Caller() }

func thisLine() int {
	_, _, line, _ := runtime.Caller(1)
	return line
}

var methodValue func()

func TestCallerIsTheUsersLine(t *testing.T) {
	var l library
	check := func(want int) {
		t.Helper()
		file, line := l.site.Position()
		assert.Contains(t, file, "callsite_test.go")
		assert.Equal(t, want, line)
	}

	l.call()
	check(thisLine() - 1)

	methodValue = l.call
	methodValue()
	check(thisLine() - 1)

	inlined := func() { l.call() }
	inlined()
	check(thisLine() - 2)

	done := make(chan int)
	go func() { l.call(); done <- thisLine() }()
	check(<-done)
}
