package sim

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/goccl/goccl/backend"
)

// paramSpec is one of NCCL 2.30.7's parameters (debug.cc, param/param.cc).
type paramSpec struct {
	parse    paramParser
	fallback string // stands for a variable that is unset or not valid
	hidden   bool
}

// A paramParser returns a setting as NCCL prints it, and as a typed getter reads it, if any does.
type paramParser func(setting string) (text string, value any, valid bool)

var paramSpecs = map[string]paramSpec{
	"NCCL_DEBUG":      {parse: parseLevel},
	"NCCL_DEBUG_FILE": {parse: parseString},
	"NCCL_DEBUG_SUBSYS": {fallback: "INIT,BOOTSTRAP,ENV", parse: bitSetParser(^uint64(0), []namedBit{
		{"INIT", 0}, {"COLL", 1}, {"P2P", 2}, {"SHM", 3}, {"NET", 4}, {"GRAPH", 5}, {"TUNING", 6}, {"ENV", 7}, {"ALLOC", 8},
		{"ALLOC_HOST", 17}, {"CALL", 9}, {"PROXY", 10}, {"NVLS", 11}, {"BOOTSTRAP", 12}, {"REG", 13}, {"PROFILE", 14},
		{"RAS", 15}, {"DESTROY", 16},
	})},
	"NCCL_DEBUG_TIMESTAMP_FORMAT": {fallback: "[%F %T] ", parse: parseString},
	"NCCL_DEBUG_TIMESTAMP_LEVELS": {fallback: "WARN", parse: bitSetParser(uint32(0b111110), []namedBit{
		{"VERSION", 1}, {"WARN", 2}, {"INFO", 3}, {"ABORT", 4}, {"TRACE", 5},
	})},
	"NCCL_SET_THREAD_NAME":        {fallback: "0", parse: parseBool},
	"NCCL_NO_CACHE":               {hidden: true, parse: parseString},
	"NCCL_PARAM_DUMP_ALL":         {hidden: true, fallback: "0", parse: parseBool},
	"NCCL_WARN_ENABLE_DEBUG_INFO": {hidden: true, fallback: "0", parse: parseBool},
}

func parseString(setting string) (string, any, bool) { return setting, setting, true }

func parseBool(setting string) (string, any, bool) {
	if slices.Contains([]string{"1", "T", "TRUE"}, strings.ToUpper(setting)) {
		return "TRUE", nil, true
	}
	return "FALSE", nil, true
}

func parseLevel(setting string) (string, any, bool) {
	if name := strings.ToUpper(strings.TrimSpace(setting)); name == "VERSION" || logLevels[name] != nil {
		return name, nil, true
	}
	return "<unknown>", nil, true
}

var logLevels = map[string]slog.Leveler{"WARN": slog.LevelWarn, "INFO": slog.LevelInfo, "ABORT": slog.LevelInfo, "TRACE": slog.LevelDebug}

type namedBit struct {
	name string
	bit  int
}

// bitSetParser reads a list such as "INIT,COLL", "ALL" or "^NET".
func bitSetParser[T uint32 | uint64](all T, bits []namedBit) paramParser {
	return func(setting string) (string, any, bool) {
		list, inverted := strings.CutPrefix(strings.ToUpper(setting), "^")
		var set T
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			switch at := slices.IndexFunc(bits, func(b namedBit) bool { return b.name == name }); {
			case at >= 0:
				set |= 1 << bits[at].bit
			case name == "ALL":
				set |= all
			case name != "":
				return "", nil, false
			}
		}
		if inverted {
			set = ^set
		}
		if set == all {
			return "ALL", set, true
		}
		var names []string
		for _, b := range bits {
			if set&(1<<b.bit) != 0 {
				names = append(names, b.name)
			}
		}
		return cmp.Or(strings.Join(names, ","), "NONE"), set, true
	}
}

// readParam reads a known parameter from the environment, as NCCL does at each use.
func readParam(key string) backend.Param {
	spec := paramSpecs[key]
	setting, set := os.LookupEnv(key)
	text, value, valid := spec.parse(setting)
	if !set || !valid {
		text, value, _ = spec.parse(spec.fallback)
	}
	return backend.Param{Key: key, Text: text, Value: value}
}

// params is the backend.ParamStore.
type params struct {
	setLogger func(*slog.Logger) // nil if Options.Logger is set
	err       error              // why the simulator cannot be used
}

func (p *params) ReloadDebug() error {
	if p.setLogger == nil {
		return p.err
	}
	var logger *slog.Logger
	if level := logLevels[readParam("NCCL_DEBUG").Text]; level != nil {
		logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	}
	p.setLogger(logger)
	return nil
}

func (p *params) Keys() ([]string, error) {
	if p.err != nil {
		return nil, p.err
	}
	all := readParam("NCCL_PARAM_DUMP_ALL").Text == "TRUE"
	return slices.DeleteFunc(slices.Sorted(maps.Keys(paramSpecs)), func(key string) bool { return paramSpecs[key].hidden && !all }), nil
}

func (p *params) Lookup(key string) (backend.Param, error) {
	if p.err != nil {
		return backend.Param{}, p.err
	}
	if _, known := paramSpecs[key]; !known {
		return backend.Param{}, &backend.Error{
			Class: backend.ErrInvalidArgument, Call: "LookupParam", Rank: -1,
			Detail: fmt.Sprintf("%q is not a parameter; they are %s", key, strings.Join(slices.Sorted(maps.Keys(paramSpecs)), ", ")),
		}
	}
	return readParam(key), nil
}
