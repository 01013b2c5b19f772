package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func newAlgoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "algo",
		Short: "List, verify, cost, draw and export collective algorithms",
		Long:  "An algorithm is a name from 'goccl algo list', or a file of MSCCL XML.",
		Example: `  goccl algo list
  goccl algo verify allreduce.xml
  goccl algo cost all_reduce --system a100 --nodes 2 -b 1K -e 1G -f 2`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			hint := ""
			if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
				hint = fmt.Sprintf("; did you mean %q?", like[0])
			}
			return fmt.Errorf("unknown command %q for %q%s", args[0], cmd.CommandPath(), hint)
		},
		SuggestionsMinimumDistance: 2,
	}
	cmd.AddCommand(
		newAlgoAccuracyCommand(),
		newAlgoDrawCommand(),
		newAlgoExportCommand(),
		newAlgoListCommand(),
		newAlgoCostCommand(),
		newAlgoVerifyCommand(),
	)
	return cmd
}

// untilDone returns what work does, or at once when ctx ends; the process is then about to exit.
func untilDone[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
