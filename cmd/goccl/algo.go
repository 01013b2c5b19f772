package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/algo"
	"github.com/goccl/goccl/algo/msccl"
	"github.com/goccl/goccl/internal/schedule"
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

// scheduleFlags say which schedule a shipped algorithm is to make.
type scheduleFlags struct {
	collective string
	params     algo.Params
}

func (f *scheduleFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.collective, "collective", "", "the collective's `name`, such as all_reduce (default the algorithm's first)")
	flags.IntVar(&f.params.Ranks, "ranks", 8, "the number of ranks")
	flags.IntVar(&f.params.Root, "root", 0, "the root's `rank`")
	flags.IntVar(&f.params.RanksPerNode, "ranks-per-node", 0, "consecutive ranks in each node (default all)")
	flags.IntVar(&f.params.Pieces, "pieces", 1, "the depth of a pipeline")
	flags.IntVar(&f.params.Radix, "radix", 2, "the fan-out of a binomial tree")
}

// load returns the schedule of a shipped algorithm or of a file.
func (f *scheduleFlags) load(nameOrFile string) (*algo.Schedule, error) {
	if isScheduleFile(nameOrFile) {
		return readScheduleFile(nameOrFile)
	}
	entry, err := algo.Lookup(nameOrFile)
	if err != nil {
		return nil, err
	}
	params := f.params
	if params.Collective = entry.Collectives[0]; f.collective != "" {
		if params.Collective, err = schedule.ParseCollective(f.collective); err != nil {
			return nil, fmt.Errorf("--collective: %w", err)
		}
	}
	return entry.Build(params)
}

// isScheduleFile tells a path from an algorithm's name, which wins over a file of that name.
func isScheduleFile(arg string) bool {
	if _, err := algo.Lookup(arg); err == nil {
		return false
	}
	return looksLikeFile(arg)
}

func looksLikeFile(arg string) bool {
	_, err := os.Stat(arg)
	return !errors.Is(err, fs.ErrNotExist) || filepath.Ext(arg) != "" || strings.ContainsAny(arg, `/\`)
}

func readScheduleFile(path string) (*algo.Schedule, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	s, err := msccl.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}
