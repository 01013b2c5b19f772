package launch_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
	"github.com/goccl/goccl/coll/launch"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"rank": rankMain}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0") // else each process lingers for a second
			return nil
		},
	})
}

func TestMistakesAreInvalidArguments(t *testing.T) {
	_, err := launch.Init(t.Context(), nil, nil)
	require.ErrorIs(t, err, coll.ErrInvalidArgument)
	_, err = launch.Init(t.Context(), sim.New(&sim.Options{Devices: -1}), nil)
	require.ErrorIs(t, err, coll.ErrInvalidArgument)
	t.Setenv("RANK", "1")
	_, err = launch.Init(t.Context(), sim.New(nil), nil)
	require.ErrorIs(t, err, coll.ErrInvalidArgument)
	require.ErrorContains(t, err, "WORLD_SIZE is not set")
}

// rankProgram is what the scripts launch. It prints the sum of -add and its rank over all ranks.
type rankProgram struct {
	options     sim.Options
	add, rounds int
	timeout     time.Duration
	forever     bool
}

func rankMain() {
	var p rankProgram
	flags := flag.NewFlagSet("rank", flag.ExitOnError)
	flags.IntVar(&p.options.Devices, "devices", 0, "the devices that the process sees")
	flags.DurationVar(&p.options.PeerTimeout, "peer-timeout", 0, "how long a peer may be silent")
	flags.IntVar(&p.add, "add", 0, "what each rank adds besides its number")
	flags.IntVar(&p.rounds, "rounds", 1, "communicators to launch in turn")
	flags.DurationVar(&p.timeout, "timeout", time.Minute, "the deadline of the program")
	flags.BoolVar(&p.forever, "forever", false, "make the file running-RANK, and reduce until that fails")
	_ = flags.Parse(os.Args[1:]) // it exits
	log.SetFlags(0)
	b := sim.New(&p.options)
	for range p.rounds {
		if err := p.run(b); err != nil {
			log.Fatal(err)
		}
	}
}

func (p *rankProgram) run(b coll.Backend) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	world, err := launch.Init(ctx, b, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Device().Close()) }()
	c, err := another(ctx, b, world)
	if err != nil {
		return err
	}
	sum := []int64{int64(p.add + c.Rank())}
	if err := c.Do(ctx, coll.AllReduce(coll.Host(sum), coll.Host(sum), coll.Sum)); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d on device %d: sum %d\n", c.Rank(), c.Size(), c.Device().Info().Ordinal, sum[0])
	if p.forever {
		err = os.WriteFile(fmt.Sprint("running-", c.Rank()), nil, 0o666)
	}
	for data := coll.Host(make([]float32, 1<<12)); p.forever && err == nil; time.Sleep(time.Millisecond) {
		err = world.Do(ctx, coll.AllReduce(data, data, coll.Sum))
	}
	return err
}

// another makes a communicator from the last rank's ID, which must reach as far as the launch does.
func another(ctx context.Context, b coll.Backend, c *coll.Comm) (_ *coll.Comm, err error) {
	var id coll.ID
	if c.Rank() == c.Size()-1 {
		if id, err = coll.NewID(b); err != nil {
			return nil, err
		}
	}
	if err := c.Do(ctx, coll.Broadcast(coll.Host(id[:]), coll.Host(id[:]), c.Size()-1)); err != nil {
		return nil, err
	}
	return coll.Init(ctx, c.Device(), id, c.Rank(), c.Size(), nil)
}
