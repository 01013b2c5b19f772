//go:build launchers && linux

package launch_test

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

// programsVariable names the directory of the built programs, and is set only inside the namespaces.
const programsVariable = "GOCCL_TEST_PROGRAMS"

// TestLaunchers needs scripts/install-launchers.sh, ip, unshare and root. Launchers listen on
// every interface, so it runs itself again in namespaces, where there is no network
// but its own and which no process outlives.
func TestLaunchers(t *testing.T) {
	if os.Getenv(programsVariable) == "" {
		runInNamespaces(t)
		return
	}
	run(t, "mount", "-t", "tmpfs", "tmpfs", "/run") // where ip keeps the names of namespaces
	scripts, err := filepath.Abs(filepath.Join("testdata", "launchers"))
	require.NoError(t, err)
	cache := cmp.Or(os.Getenv("GOCCL_CACHE"), filepath.Join(os.Getenv("HOME"), ".cache", "goccl"))
	testscript.Run(t, testscript.Params{
		Dir: scripts, RequireExplicitExec: true, Deadline: time.Now().Add(5 * time.Minute),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", os.Getenv(programsVariable)+":"+filepath.Join(scripts, "bin")+":"+env.Getenv("PATH"))
			env.Setenv("LAUNCHERS", filepath.Join(cache, "launchers"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("CLUSTER", filepath.Base(env.WorkDir))
			return nil
		},
	})
}

func runInNamespaces(t *testing.T) {
	programs := t.TempDir()
	run(t, "go", "build", "-o", programs, "../../cmd/goccl", "../../examples/launch")
	t.Setenv(programsVariable, programs)
	self, err := os.Executable()
	require.NoError(t, err)
	unshare := []string{"unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}
	chosen := cmp.Or(flag.Lookup("test.run").Value.String(), t.Name())
	// The shell stays as process 1, to reap the orphans.
	run(t, append(unshare, "sh", "-c", `"$@"; exit`, "sh", self, "-test.run", chosen, "-test.v="+strconv.FormatBool(testing.Verbose()))...)
}

func run(t *testing.T, command ...string) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	require.NoError(t, cmd.Run(), command)
}
