package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/conformance"
)

type conformCommand struct {
	backend         backendFlags
	options         conformance.Options
	asJSON, verbose bool
}

func newConformCommand() *cobra.Command {
	var c conformCommand
	cmd := &cobra.Command{
		Use:   "conform",
		Short: "Check a backend against NCCL's rules",
		Long: `conform runs every call with every type and operator on 1 to 17 ranks, and checks
each byte of the results. It reports the cases that failed, and why any were skipped.

The exit status is 1 if a case failed or if every case was skipped.`,
		Example: `  goccl conform
  goccl conform --quick --algo tree --channels 2
  goccl conform -v --run 'AllReduce/bfloat16/Avg'
  goccl conform --json > report.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.backend.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.options.Filter, "run", "", "run only the cases whose names match the `regexp`")
	flags.BoolVar(&c.options.Quick, "quick", false, "run a sample of the cases")
	flags.IntVar(&c.options.MaxRanks, "max-ranks", 0, "skip the cases that need more ranks (default no limit)")
	flags.Uint64Var(&c.options.Seed, "seed", 0, "the seed of the data")
	flags.DurationVar(&c.options.Timeout, "timeout", conformance.DefaultTimeout, "the deadline of each case")
	flags.BoolVar(&c.asJSON, "json", false, "write the report, with every case, as JSON")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "name each case as it ends")
	cmd.MarkFlagsMutuallyExclusive("json", "verbose")
	return cmd
}

func (c *conformCommand) run(cmd *cobra.Command) error {
	if c.options.Timeout <= 0 {
		return fmt.Errorf("--timeout %v: want more than 0", c.options.Timeout)
	}
	b, err := c.backend.open()
	if err != nil {
		return err
	}
	// Options that the backend refuses are bad usage, not thousands of failed cases.
	comms, err := coll.InitAll(cmd.Context(), b, 1, nil)
	if err == nil {
		err = comms[0].Device().Close()
	}
	if err != nil {
		return err
	}

	out, line, failed := cmd.OutOrStdout(), newProgress(cmd.ErrOrStderr()), 0
	c.options.Progress = func(done, total int, last conformance.Result) {
		if last.Status == conformance.Failed {
			failed++
		}
		if c.verbose {
			line.clear()
			_, _ = fmt.Fprintf(out, "%-7s %s\n", last.Status, last.Name) // writing the report fails too
		}
		line.update(done, total, fmt.Sprintf("%d failed  %s", failed, last.Name))
	}
	report, stopped := conformance.Run(cmd.Context(), b, &c.options)
	line.clear()
	switch {
	case report == nil:
		return stopped
	case c.asJSON:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	default:
		_, err = fmt.Fprintln(out, report)
	}
	switch {
	case stopped != nil:
		return stopped
	case err != nil:
		return fmt.Errorf("writing the report: %w", err)
	}
	return checkFailed(report.Err())
}
