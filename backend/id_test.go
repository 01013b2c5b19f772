package backend_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend"
)

var (
	sampleID   = backend.ID{0: 0xAB, 1: 0x01, 127: 0xEF}
	sampleText = "ab01" + strings.Repeat("00", 125) + "ef"
)

func TestIDTravelsAsText(t *testing.T) {
	encoded, err := json.Marshal(sampleID)
	require.NoError(t, err)
	assert.Equal(t, `"`+sampleText+`"`, string(encoded))

	for _, text := range []string{sampleText, strings.ToUpper(sampleText), sampleText + "\n", "\uFEFF " + sampleText + "\r\n\r\n"} {
		var id backend.ID
		require.NoError(t, id.UnmarshalText([]byte(text)))
		assert.Equal(t, sampleID, id)
	}
}

func TestBadIDTextChangesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "256 hexadecimal digits, got 0",
		sampleText[1:]:                 "got 255",
		sampleText + "00":              "got 258",
		strings.Repeat("1", 255) + "z": "'z'",
	} {
		id := sampleID
		err := id.UnmarshalText([]byte(text))
		assert.ErrorIs(t, err, backend.ErrInvalidArgument)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, sampleID, id)
	}
}
