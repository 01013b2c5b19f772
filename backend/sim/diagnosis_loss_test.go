package sim_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/backend/sim"
	"github.com/goccl/goccl/coll"
)

func TestLossDiagnoses(t *testing.T) { checkMisuses(t, losses) }

func withFault(f sim.Fault) sim.Options { return sim.Options{Faults: []sim.Fault{f}} }

var losses = []misuse{
	{name: "lost_returned_early", class: coll.ErrRemote, blame: "rank 0", size: 3, failed: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		for range onRank(c, 0, 2, 3) {
			if err := c.Do(ctx, sumOf(zeros(1))); err != nil {
				return err
			}
		}
		return nil
	}},
	{name: "lost_closed_before_its_recv", class: coll.ErrRemote, blame: "rank 1", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			return c.Close()
		}
		return c.Do(ctx, coll.Send(zeros(1), 1))
	}},
	{name: "lost_1000_ranks_pipeline", class: coll.ErrRemote, blame: "rank 999", size: 1000, failed: 999, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 999 {
			return nil
		}
		return c.Do(ctx, coll.Recv(zeros(1), c.Rank()+1))
	}},
	{name: "lost_odd_error_text", class: coll.ErrRemote, blame: "rank 1", main: func(ctx context.Context, b coll.Backend) error {
		return eachRanksError(coll.Run(ctx, b, 2, nil, func(ctx context.Context, c *coll.Comm) error {
			if c.Rank() == 1 {
				return errors.New("100%d \x1b[2J\r" + strings.Repeat("é", 500) + "\nhint: none")
			}
			return c.Barrier(ctx)
		}))[1]
	}},
	{name: "lost_aborted_by_watchdog", class: coll.ErrAborted, blame: "no rank", size: 2, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 0 {
			time.AfterFunc(time.Second, func() { step(c.Abort()) })
		} else {
			time.Sleep(2 * time.Second)
		}
		return c.Do(ctx, sumOf(zeros(1)))
	}},
	{name: "lost_closed_with_work_queued", class: coll.ErrAborted, blame: "no rank", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			afterAll()
			return nil
		}
		step(c.Enqueue(ctx, c.Stream(), sumOf(deviceZeros(ctx, c, 1))))
		return c.Close()
	}},
	{name: "lost_before_one_sided", class: coll.ErrRemote, blame: "rank 1", size: 2, failed: 1, rank: func(ctx context.Context, c *coll.Comm) error {
		if c.Rank() == 1 {
			return nil
		}
		return c.Do(ctx, coll.Signal(0))
	}},
	{name: "lost_killed", class: sim.ErrKilled, blame: "no rank", size: 4,
		opts: withFault(sim.Fault{Kind: sim.DieDuring, Rank: 1, Call: 2}), rank: func(ctx context.Context, c *coll.Comm) error {
			step(c.Barrier(ctx))
			return c.Do(ctx, sumOf(zeros(8)))
		}},
	{name: "lost_link", class: coll.ErrRemote, blame: "ranks 1, 2", size: 4,
		opts: withFault(sim.Fault{Kind: sim.CutLink, Rank: 2, Peer: 1, Call: 1}), rank: func(ctx context.Context, c *coll.Comm) error {
			return c.Do(ctx, sumOf(zeros(8)))
		}},
}
