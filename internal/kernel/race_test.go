//go:build race

package kernel

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goccl/goccl/coll/dtype"
)

// Each case runs in a process of its own, where another goroutine touches one byte of a buffer.
func TestRaceDetectorSeesEveryOperand(t *testing.T) {
	const size, variable = 1024, "GOCCL_RACE_CASE"
	a, b, out, other := make([]byte, size+1), make([]byte, size), make([]byte, size), make([]byte, size)
	r := For(dtype.Float32, dtype.Sum, false)
	fold := func() { r.FoldTo([][]byte{out, other}, a, []Input{{Data: b}}, false) }
	stream := func() { CopyUncached(out, a) }
	read := func(p *byte) func() { return func() { touched = *p } }
	write := func(p *byte) func() { return func() { *p = 1 } }
	cases := map[string]struct {
		kernel, touch func()
		races         bool
	}{
		"partial written":     {fold, write(&a[size-1]), true},
		"input written":       {fold, write(&b[size/2]), true},
		"first output read":   {fold, read(&out[0]), true},
		"second output read":  {fold, read(&other[size-1]), true},
		"dividend read":       {func() { For(dtype.Int32, dtype.Sum, false).Divide(out, 3) }, read(&out[size/2]), true},
		"source written":      {stream, write(&a[size/2]), true},
		"destination read":    {stream, read(&out[size/2]), true},
		"input read":          {fold, read(&b[size/2]), false},
		"next byte's written": {fold, write(&a[size]), false},
	}
	if c, ok := cases[os.Getenv(variable)]; ok {
		done := make(chan struct{})
		go func() { c.touch(); close(done) }()
		c.kernel()
		<-done
		return
	}
	for name, c := range cases {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name, "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		if c.races {
			assert.Contains(t, string(output), "DATA RACE", name)
		} else {
			assert.NoError(t, err, "%s: %s", name, output)
		}
	}
}

var touched byte
