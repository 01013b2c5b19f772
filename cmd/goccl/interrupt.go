package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// interruptGrace lets interrupted work clear its progress line, or finish replacing a file.
const interruptGrace = 200 * time.Millisecond

// untilInterrupt runs work that may not heed ctx, such as a proof or a read from a pipe.
// Soon after ctx ends it returns without it, so the caller must lead to the process's exit.
func untilInterrupt[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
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
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(interruptGrace):
		return none, ctx.Err()
	}
}

// abandonOnInterrupt applies [untilInterrupt] to the commands at and below the given paths.
// They must hold nothing that outlives the process, such as a child or a half-written file.
func abandonOnInterrupt(root *cobra.Command, paths ...string) {
	eachCommand(root, func(cmd *cobra.Command) {
		run := cmd.RunE
		if run == nil || !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(cmd.CommandPath(), path) }) {
			return
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			_, err := untilInterrupt(cmd.Context(), func() (any, error) { return nil, run(cmd, args) })
			return err
		}
	})
}
