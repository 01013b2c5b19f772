package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/coll/dtype"
	"github.com/goccl/goccl/internal/schedule"
)

func bindLarge(t *testing.T, l *Layout, kind backend.Kind, root int) *Call {
	t.Helper()
	c := &Call{Kind: kind, Type: dtype.Int8, Op: dtype.Sum, BlockBytes: 64 << 20, Root: root}
	require.NoError(t, l.Bind(c))
	return c
}

func TestRingsFitAnyCommunicator(t *testing.T) {
	p := &Planner{Channels: 3, Rings: [][]int{{3, 0, 2, 1}, {1, 0}}}
	for _, tt := range []struct {
		name string
		kind backend.Kind
		want [][]int // by channel
	}{
		{"rank 0 comes first", backend.AllReduce, [][]int{{0, 2, 1, 3}, {0, 2, 3, 1}, {0, 2, 1, 3}}},
		{"absent ranks are skipped", backend.AllReduce, [][]int{{0, 2, 1}, {0, 2, 1}, {0, 2, 1}}},
		{"or else the root", backend.Reduce, [][]int{{1, 4, 3, 0, 2}, {1, 0, 2, 3, 4}, {1, 4, 3, 0, 2}}},
	} {
		ranks := len(tt.want[0])
		var got [][]int
		for _, channel := range bindLarge(t, p.Layout(ranks, 1, 64), tt.kind, 1).Channels {
			order := make([]int, ranks)
			for position := range order {
				order[position] = channel.Rank(position)
				assert.Equal(t, order[position], channel.Rank(position+ranks))
			}
			got = append(got, order)
		}
		assert.Equal(t, tt.want, got, tt.name)
	}
}

func TestCommunicatorBoundsTheChannels(t *testing.T) {
	p := &Planner{Channels: 4}
	for _, tt := range []struct{ fewest, most, want int }{{1, 64, 4}, {1, 2, 2}, {8, 16, 8}, {100, 200, 64}} {
		assert.Len(t, bindLarge(t, p.Layout(2, tt.fewest, tt.most), backend.AllReduce, 0).Channels, tt.want, "%+v", tt)
	}
}

func TestCacheIsSharedAndBounded(t *testing.T) {
	p := &Planner{Channels: 1}
	algorithm := func(ranks int) *Algorithm {
		return bindLarge(t, p.Layout(ranks, 1, 1), backend.Broadcast, 0).Channels[0].Algorithm
	}
	assert.Same(t, algorithm(8), algorithm(8))
	for i := range 5 {
		algorithm(schedule.MaxRanks - i)
		held := 0
		for key := range p.cache {
			held += key.ranks
		}
		assert.LessOrEqual(t, held, maxCachedRanks)
	}
}
