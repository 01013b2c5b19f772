package trace

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaunchesPastTheLimitAreOnlyCounted(t *testing.T) {
	r, described := &Recorder{limit: 3}, 0
	for range 10 {
		s := r.Begin(func() Launch {
			described++
			return Launch{Name: "call", Tracks: []Track{{Stream: described}}}
		})
		r.Match(s)
		r.End(s, nil)
	}
	var text strings.Builder
	require.NoError(t, r.WriteJSON(&text))
	assert.Equal(t, 3, described)
	assert.Equal(t, 3, strings.Count(text.String(), `"name":"call"`))
	assert.Contains(t, text.String(), `"droppedLaunches":7`)
}
