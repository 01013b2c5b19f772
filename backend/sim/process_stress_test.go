package sim_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll"
)

// eachTrial runs ranks in random processes. GOCCL_TCP_TRIALS sets how often.
func eachTrial(t *testing.T, trials string, draw func(seed uint64, size int) rankFunc) {
	for seed := range given(strconv.ParseUint(cmp.Or(os.Getenv("GOCCL_TCP_TRIALS"), trials), 10, 32)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			processes := make([]int, 3+random.IntN(3))
			for rank := 1; rank < len(processes); rank++ {
				processes[rank] = cmp.Or(random.IntN(len(processes)), rank)
			}
			require.NoError(t, errors.Join(runOn(inTime(t), simulators(nil, processes...), draw(seed, len(processes)))...), "processes %v", processes)
		})
	}
}

// randomStep makes one rank's part in a step that all draw alike, on one of some communicators.
func randomStep(ctx context.Context, random *rand.Rand, comms ...*coll.Comm) error {
	c, count := comms[random.IntN(len(comms))], 1<<random.IntN(17)
	n, x, y := c.Size(), coll.Host(make([]int32, count)), coll.Host(make([]int32, count))
	switch kind, a := random.IntN(6), random.IntN(n); {
	case kind == 0:
		return c.Do(ctx, coll.AllReduce(x, y, coll.Max))
	case kind == 1:
		return c.Do(ctx, coll.Reduce(x, y, coll.Max, a))
	case kind == 2:
		return c.Do(ctx, coll.Send(x, (c.Rank()+a)%n), coll.Recv(y, (c.Rank()+n-a)%n))
	case kind == 3:
		return c.Do(ctx, coll.Signal((c.Rank()+a)%n), coll.WaitSignal((c.Rank()+n-a)%n, 1))
	case c.Rank() == a:
		return c.Do(ctx, coll.Send(x, (a+1)%n))
	case c.Rank() == (a+1)%n:
		return c.Do(ctx, coll.Recv(y, a))
	}
	return nil
}

// Probes chase waits that end under them.
func TestLateRanksAreNeverDeadlocked(t *testing.T) {
	eachTrial(t, "4", func(seed uint64, size int) rankFunc {
		return func(ctx context.Context, c *coll.Comm) error {
			random := rand.New(rand.NewPCG(seed, 1))
			reversed, err := c.Split(ctx, 0, -c.Rank(), nil)
			for step := 0; step < 16 && err == nil; step++ {
				if late, delay := random.IntN(3*size), 70+random.IntN(30); late == c.Rank() {
					time.Sleep(time.Duration(delay) * time.Millisecond)
				}
				err = randomStep(ctx, random, c, reversed)
			}
			return err
		}
	})
}

func TestSurvivorsRecoverFromAnAbortAtAnyMoment(t *testing.T) {
	eachTrial(t, "16", func(seed uint64, size int) rankFunc {
		victim := int(seed) % size
		return func(ctx context.Context, c *coll.Comm) error {
			if c.Rank() == victim {
				time.AfterFunc(time.Duration(seed*377%5000)*time.Microsecond, func() { _ = c.Abort() })
			}
			var err error
			for random := rand.New(rand.NewPCG(seed, 1)); err == nil; {
				err = randomStep(ctx, random, c)
			}
			if c.Rank() == victim {
				return nil
			}
			if e := new(coll.Error); !errors.As(err, &e) || !errors.Is(err, coll.ErrRemote) || len(e.Ranks) != 1 || e.Ranks[0] != victim {
				return fmt.Errorf("the error does not name rank %d: %w", victim, err)
			}
			if c, err = c.Shrink(ctx, []int{victim}, coll.ShrinkAbort, nil); err != nil {
				return err
			}
			sum, err := sumOfAll(ctx, c, 1, 1<<(seed%18))
			if err == nil && sum != size-1 {
				return fmt.Errorf("the survivors' sum is %d", sum)
			}
			return err
		}
	})
}
