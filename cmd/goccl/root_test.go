package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		var stdout, stderr strings.Builder
		args := strings.Fields(cmd.CommandPath() + " --help")[1:]
		assert.Equal(t, statusOK, execute(t.Context(), newRootCommand(), args, &stdout, &stderr), args)
		assert.Regexp(t, `(?s)\nExamples:\n.*`+cmd.CommandPath(), stdout.String())
		assert.Empty(t, stderr.String(), args)
	})
}
