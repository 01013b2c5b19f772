package diff

import (
	"fmt"
	"strings"

	"github.com/goccl/goccl/coll/diff/internal/program"
)

const testTemplate = `package repro

import (
	"testing"

	"github.com/goccl/goccl/backend/%s"
	"github.com/goccl/goccl/coll/diff"
)

// %s
func TestRepro(t *testing.T) {
	const program = %s
	%s
	report, err := diff.Run(t.Context(), b, &diff.Options{Program: program})
	if err != nil {
		t.Fatal(err)
	}
	if report.Err() != nil {
		t.Fatal(report)
	}
}
`

// goTest returns the source of a test that fails for as long as p goes wrong.
func goTest(backendName string, p *program.Program, f *Finding) string {
	pkg, open := "gpu", "b, err := gpu.Open(nil)\n\tif err != nil {\n\t\tt.Fatal(err)\n\t}"
	if backendName == "sim" {
		pkg, open = "sim", "b := sim.New(nil)"
	}
	var comment []string
	for line := range strings.Lines(f.String()) {
		comment = append(comment, strings.Join(strings.Fields(strings.ToValidUTF8(line, "?")), " "))
	}
	return fmt.Sprintf(testTemplate, pkg, strings.ReplaceAll(strings.Join(comment, "\n// "), "// \n", "//\n"),
		"`"+strings.ReplaceAll(p.String(), "\n", "\n\t")+"`", "// Put the backend under test here.\n\t"+open)
}
