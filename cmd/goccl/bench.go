package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/internal/bench"
	"github.com/goccl/goccl/internal/rankproc"
)

func newBenchCommand() *cobra.Command {
	options := bench.Defaults()
	var backend backendFlags
	cmd := &cobra.Command{
		Use:   "bench COLLECTIVE",
		Short: "Time and check a collective, with the flags and output of nccl-tests",
		Long: `Time and check a collective, with the flags and output of nccl-tests.

COLLECTIVE is one of these, with or without the suffix _perf:
  ` + strings.Join(bench.Collectives(), " ") + `

There are -t times -g ranks in each process. Under mpirun, mpiexec, srun or torchrun
the launcher's processes print one table; without one, --processes starts them.
The simulator is tuned for blocking calls: -z 2.`,
		Example: `  goccl bench all_reduce -b 8 -e 16M -f 2 -t 8 -z 2      # 8 ranks, a goroutine each
  goccl bench all_gather -b 1K -e 1M -f 4 -g 4           # 4 ranks from one goroutine
  goccl bench reduce -b 64K -e 64K -t 3 -d all -o all    # every type and operator
  goccl bench alltoall -b 1M -e 4M -t 8 -J result.json   # also write JSON
  mpirun -n 4 goccl bench all_reduce                     # a process for each rank
  goccl bench all_reduce --backend gpu --processes 2     # 2 ranks, even on one GPU`,
		ValidArgs: bench.Collectives(),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("bench takes one collective, got %q; want one of %s", args, strings.Join(bench.Collectives(), ", "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			backend.timed = args[0]
			b, err := backend.open()
			if err != nil {
				return err
			}
			options.Collective = args[0]
			if backend.fileRanks > 0 && !slices.ContainsFunc([]string{"nthreads", "ngpus"}, cmd.Flags().Changed) {
				if options.Threads, err = backend.fileRanksPerProcess(options.Processes); err != nil {
					return err
				}
			}
			if backend.name == "gpu" && !cmd.Flags().Changed("timeout") {
				options.Timeout = gpuTimeout
			}
			return errors.Join(runBench(cmd, b, options, backend.args()), closeBackend(b))
		},
	}
	registerBenchFlags(cmd.Flags(), &options)
	backend.register(cmd)
	acceptAbbreviations(cmd.Flags())
	return cmd
}

// gpuTimeout is the default of -T on a GPU, in seconds. Nothing else there ends a wait for a lost peer.
const gpuTimeout = 600

func runBench(cmd *cobra.Command, b coll.Backend, options bench.Options, backendArgs []string) error {
	options.Args, options.Env, options.Version = os.Args, os.Environ(), version()
	line := newProgress(cmd.ErrOrStderr())
	defer line.clear()
	launch := rankproc.Options{Args: backendArgs, Output: clearFirst{line, cmd.ErrOrStderr()}}
	err := bench.Run(cmd.Context(), b, options, launch, clearFirst{line, cmd.OutOrStdout()}, func(done, total int, next string) {
		line.clear() // or the update may be dropped, and the next can be minutes away
		line.update(done, total, next)
	})
	if errors.Is(err, bench.ErrFailed) {
		return checkFailed(err)
	}
	return err
}

// clearFirst is a writer that may share a terminal with a progress line.
type clearFirst struct {
	line *progress
	io.Writer
}

func (c clearFirst) Write(text []byte) (int, error) {
	c.line.clear()
	return c.Writer.Write(text)
}

func registerBenchFlags(flags *pflag.FlagSet, o *bench.Options) {
	flags.SortFlags = false
	for _, f := range o.IntFlags() {
		var value pflag.Value = (*intValue)(f.Value)
		if f.IsSize {
			value = (*sizeValue)(f.Value)
		}
		flags.VarP(value, f.Long, f.Short, f.Usage)
	}
	flags.Var((*intValue)(&o.Processes), "processes", "processes to start, each with -t times -g ranks; they can share GPUs")
	flags.StringVarP(&o.Op, "op", "o", o.Op, "the operator's `name`: sum, prod, max, min, avg, mulsum or all")
	flags.StringVarP(&o.Type, "datatype", "d", o.Type, "the element type's `name`, such as int32, half, bfloat16 or f8e4m3, or all")
	flags.StringVarP(&o.JSONFile, "output_file", "J", "", "also write the results to a `file` named *.json")
	for _, f := range []struct {
		short, long string
		value       unsupportedValue
	}{
		{"y", "stream_null", unsupportedValue{0, "there is no null stream"}},
		{"G", "cudagraph", unsupportedValue{0, "CUDA graphs are not supported"}},
		{"D", "device_implementation", unsupportedValue{0, "device kernels are not supported"}},
		{"V", "device_cta_count", unsupportedValue{16, "device kernels are not supported"}},
	} {
		flags.VarPF(f.value, f.long, f.short, f.value.reason).Hidden = true
	}
}

// acceptAbbreviations makes any unique prefix of a long flag stand for it, as
// getopt_long does, and a dash for an underscore or the reverse.
func acceptAbbreviations(flags *pflag.FlagSet) {
	names := []string{"help"}
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	dashed := strings.NewReplacer("_", "-").Replace
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, given string) pflag.NormalizedName {
		var matches []string
		for _, name := range names {
			if strings.HasPrefix(dashed(name), dashed(given)) {
				matches = append(matches, name)
			}
		}
		if len(matches) == 1 {
			given = matches[0]
		}
		return pflag.NormalizedName(given)
	})
}

// intValue is a flag in decimal, hexadecimal or octal.
type intValue int

func (v *intValue) Type() string   { return "int" }
func (v *intValue) String() string { return strconv.Itoa(int(*v)) }

func (v *intValue) Set(text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 0, 32)
	if err != nil {
		return errors.New("want a whole number of at most 32 bits, such as 20 or 0x14")
	}
	*v = intValue(n)
	return nil
}

// sizeValue is a flag in bytes, with an optional suffix.
type sizeValue int

func (v *sizeValue) Type() string { return "size" }

func (v *sizeValue) String() string {
	if *v%(1<<20) == 0 {
		return fmt.Sprintf("%dM", *v>>20)
	}
	return strconv.Itoa(int(*v))
}

func (v *sizeValue) Set(text string) error {
	size, err := bench.ParseSize(text)
	*v = sizeValue(size)
	return err
}

// unsupportedValue is a flag of nccl-tests that may only be given its default.
type unsupportedValue struct {
	off    intValue
	reason string
}

func (v unsupportedValue) Type() string   { return "int" }
func (v unsupportedValue) String() string { return v.off.String() }

func (v unsupportedValue) Set(text string) error {
	var given intValue
	if err := given.Set(text); err != nil || given != v.off {
		return fmt.Errorf("%s; only %d is accepted", v.reason, v.off)
	}
	return nil
}
