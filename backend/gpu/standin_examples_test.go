//go:build standin && cgo && linux

package gpu_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// buildExampleTests compiles the examples' own tests as this test was, with the GPU backend linked in.
func buildExampleTests(t *testing.T) []string {
	dir := t.TempDir()
	args := []string{"test", "-c", "-vet=off", "-tags=standin,goccl_gpu", "-o", dir + "/"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	programs, err := filepath.Glob("../../examples/*/main_test.go")
	require.NoError(t, err)
	require.NotEmpty(t, programs)
	for _, program := range programs {
		args = append(args, filepath.Dir(program))
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	binaries, err := filepath.Glob(filepath.Join(dir, "*.test"))
	require.NoError(t, err)
	require.Len(t, binaries, len(programs))
	return binaries
}

func TestStandInExamples(t *testing.T) {
	binaries := buildExampleTests(t)
	onEachStandIn(t, func(t *testing.T, s standIn) {
		for _, binary := range binaries {
			name := strings.TrimSuffix(filepath.Base(binary), ".test")
			t.Run(name, func(t *testing.T) {
				cmd := exec.CommandContext(t.Context(), binary, "-test.v", "-test.timeout=3m", "-test.run=^Test")
				cmd.Dir = filepath.Join("../../examples", name)
				cmd.Env = slices.Concat(os.Environ(), s.machine.Env(), []string{"GOCCL_BACKEND=gpu", "GORACE=atexit_sleep_ms=0"})
				out, err := cmd.CombinedOutput()
				require.NoError(t, err, "%s", out)
				assert.Equal(t, s.skipReasons(name), skipReasons(string(out)), "%s", out)
				assert.Contains(t, string(out), "--- PASS")
			})
		}
	})
}

// skipReasons returns what colltest said, apart from the version, in order and without repeats.
func skipReasons(output string) (reasons []string) {
	for _, match := range regexp.MustCompile(`colltest: (?:backend gpu \(version [\d.]+\) )?(.*)`).FindAllStringSubmatch(output, -1) {
		reasons = append(reasons, match[1])
	}
	return slices.Compact(reasons)
}

// skipReasons returns why an example's tests cannot all run on s.
func (s standIn) skipReasons(example string) []string {
	switch old := s.imitation.Version < 22703; {
	case example == "elastic" && old:
		return []string{"lacks diagnosis, shrink, grow"}
	case example == "elastic": // NCCL does not say which rank was lost
		return []string{"lacks diagnosis"}
	case example == "halo" && old:
		return []string{"lacks windows, one-sided calls"}
	}
	return nil
}
