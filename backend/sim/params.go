package sim

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/goccl/goccl/backend"
)

// paramSpec is one of NCCL 2.30.7's parameters (debug.cc, param/param.cc).
type paramSpec struct {
	fallback string
	hidden   bool
	value    func(text string) any // nil if no typed getter reads it
}

func asString(text string) any { return text }

var paramSpecs = map[string]paramSpec{
	"NCCL_DEBUG":      {},
	"NCCL_DEBUG_FILE": {value: asString},
	"NCCL_DEBUG_SUBSYS": {fallback: "INIT,BOOTSTRAP,ENV", value: func(text string) any {
		return bitSet(text, "INIT COLL P2P SHM NET GRAPH TUNING ENV ALLOC CALL PROXY NVLS BOOTSTRAP REG PROFILE RAS DESTROY ALLOC_HOST", ^uint64(0))
	}},
	"NCCL_DEBUG_TIMESTAMP_FORMAT": {fallback: "[%F %T] ", value: asString},
	"NCCL_DEBUG_TIMESTAMP_LEVELS": {fallback: "WARN", value: func(text string) any {
		return uint32(bitSet(text, "NONE VERSION WARN INFO ABORT TRACE", 0b111110))
	}},
	"NCCL_SET_THREAD_NAME":        {fallback: "0"},
	"NCCL_NO_CACHE":               {hidden: true, value: asString},
	"NCCL_PARAM_DUMP_ALL":         {hidden: true, fallback: "0"},
	"NCCL_WARN_ENABLE_DEBUG_INFO": {hidden: true, fallback: "0"},
}

// bitSet reads a list such as "INIT,COLL" or "^NET". Names are given from bit 0 up.
func bitSet(text, names string, all uint64) uint64 {
	text, inverted := strings.CutPrefix(strings.ToUpper(text), "^")
	var set uint64
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if bit := slices.Index(strings.Fields(names), name); bit >= 0 {
			set |= 1 << bit
		} else if name == "ALL" {
			set = all
		}
	}
	if inverted {
		return all &^ set
	}
	return set
}

// params is the backend.ParamStore: the environment as last read.
type params struct {
	setLogger func(*slog.Logger) // nil if Options.Logger is set

	mu    sync.Mutex
	texts map[string]string
}

func (p *params) ReloadDebug() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.texts = make(map[string]string)
	for key, spec := range paramSpecs {
		if p.texts[key] = os.Getenv(key); p.texts[key] == "" {
			p.texts[key] = spec.fallback
		}
	}
	if p.setLogger != nil {
		p.setLogger(debugLogger(p.texts["NCCL_DEBUG"]))
	}
	return nil
}

func debugLogger(setting string) *slog.Logger {
	levels := map[string]slog.Level{"WARN": slog.LevelWarn, "INFO": slog.LevelInfo, "ABORT": slog.LevelInfo, "TRACE": slog.LevelDebug}
	level, known := levels[strings.ToUpper(strings.TrimSpace(setting))]
	if !known {
		return nil
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

func (p *params) Keys() ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := slices.Contains([]string{"1", "t", "true"}, strings.ToLower(p.texts["NCCL_PARAM_DUMP_ALL"]))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(paramSpecs)), func(key string) bool { return paramSpecs[key].hidden && !all }), nil
}

func (p *params) Lookup(key string) (backend.Param, error) {
	spec, known := paramSpecs[key]
	if !known {
		return backend.Param{}, &backend.Error{
			Class: backend.ErrInvalidArgument, Call: "LookupParam", Rank: -1,
			Detail: fmt.Sprintf("%q is not a parameter; they are %s", key, strings.Join(slices.Sorted(maps.Keys(paramSpecs)), ", ")),
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	param := backend.Param{Key: key, Text: p.texts[key]}
	if spec.value != nil {
		param.Value = spec.value(param.Text)
	}
	return param, nil
}
