package coll_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadmeShowsTheExample(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	example, err := os.ReadFile("example_test.go")
	require.NoError(t, err)

	words := func(code []byte) string { return strings.Join(strings.Fields(string(code)), " ") }
	snippet := regexp.MustCompile("(?s)```go(.*?)```").FindSubmatch(readme)
	require.NotNil(t, snippet)
	assert.Contains(t, words(example), words(snippet[1]))
}
