package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := newProgress(&out)
		p.update(1, 4, "not a terminal")
		p.clear()
		assert.Empty(t, out.String())

		p.columns = func() int { return 33 }
		p.update(1, 4, "a label that is cut")
		p.update(2, 4, "too soon")
		time.Sleep(progressInterval)
		p.update(3, 0, "endless")
		p.clear()
		assert.Equal(t, []string{
			"",
			"[=====               ] 1/4 a lab",
			"[3] endless                     ",
			"                                ",
			"",
		}, strings.Split(out.String(), "\r"))
	})
}
