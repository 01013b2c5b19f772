package callsite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/callsite"
)

func TestNamed(t *testing.T) {
	site := callsite.Named("/src/train.c", 42)
	assert.Equal(t, site, callsite.Named("/src/train.c", 42))
	assert.Equal(t, "train.c:42", backend.Site(site).String())
	assert.Equal(t, "train+0x12a4", backend.Site(callsite.Named("train+0x12a4", 0)).String())
	assert.Equal(t, "an unknown place", backend.Site{}.String())
}
