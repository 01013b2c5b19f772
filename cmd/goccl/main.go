// Command goccl times and checks collective operations.
//
// It exits with status 0 when all is well, 1 when a check failed, and 2 for
// anything else, such as bad usage.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/internal/bench"
	"github.com/goccl/goccl/internal/rankproc"
)

const (
	statusOK          = 0
	statusCheckFailed = 1
	statusError       = 2
)

func main() {
	rankproc.Main(openFromArgs, bench.Job, conformJob, diffJob)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, newRootCommand(), os.Args[1:], os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "goccl",
		Short: "Time and check NCCL's collectives, with or without a GPU",
		Long: `goccl times and checks NCCL's collective operations, on a simulator or on GPUs.

Results go to standard output, and progress to standard error if it is a terminal.
The exit status is 0 if all is well, 1 if a check failed, and 2 for any other error.`,
		Example: `  goccl bench all_reduce -b 8 -e 16M -f 2 -t 8 -z 2   # time and check a sweep on 8 ranks
  goccl conform                                       # check the backend against NCCL's rules
  goccl info                                          # show the libraries and GPUs of this host`,
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
	})
	commands := []*cobra.Command{
		newAlgoCommand(),
		newBenchCommand(),
		newConformCommand(),
		newDiffCommand(),
		newInfoCommand(),
	}
	root.AddCommand(commands...)
	refuseUnknownHelpTopics(root)
	return root
}

// refuseUnknownHelpTopics makes them bad usage; cobra would exit with status 0.
func refuseUnknownHelpTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return statusOK
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = errors.New("interrupted")
	}
	_, _ = fmt.Fprintln(stderr, "goccl:", err) // there is nowhere left to report a failure
	if errors.As(err, new(checkFailure)) {
		return statusCheckFailed
	}
	return statusError
}

type checkFailure struct{ error }

func (f checkFailure) Unwrap() error { return f.error }

// checkFailed marks err as a check that ran and failed, which is exit status 1.
// It returns nil for nil.
func checkFailed(err error) error {
	if err == nil {
		return nil
	}
	return checkFailure{err}
}

// version returns the module version that the Go tool recorded in the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
