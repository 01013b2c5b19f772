package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/backend"
	"github.com/goccl/goccl/internal/ranklist"
)

// Mismatch explains calls, in rank order, that should have been one collective.
func Mismatch(calls []Call) *Finding {
	f := disagreement(calls)
	f.Detail = fmt.Sprintf("ranks disagree on %s of %s", fieldNames(f.Differences), calls[0].number()) + describe(f.Differences)
	f.Reason = "failed in a mismatch on " + calls[0].number()
	f.Hint = "every rank must pass the same " + strings.TrimPrefix(fieldNames(f.Differences), "the ")
	if f.Differences[0].Field == "operation" {
		f.Hint = "every rank must issue a communicator's collectives in the same order; look for a branch on the rank, or for a call that was empty on some ranks"
	}
	return f
}

// TransferMismatch explains a Send and a Recv, or one pair of an AllToAllV, that disagree.
func TransferMismatch(send, recv Call) *Finding {
	calls := []Call{send, recv}
	for i := range calls {
		if calls[i].Kind = send.Kind; min(send.Count, recv.Count) == 0 {
			calls[i].Type = 0
		}
	}
	f := disagreement(calls)
	f.Ranks = []int{min(send.Rank, recv.Rank), max(send.Rank, recv.Rank)}
	f.Detail = fmt.Sprintf("sender and receiver disagree on %s of %s\nrank %d sends %s to rank %d, at %v\nrank %d receives %s from rank %d, at %v",
		fieldNames(f.Differences), send.number(),
		send.Rank, elements(&send), recv.Rank, send.Site, recv.Rank, elements(&recv), send.Rank, recv.Site)
	f.Reason = fmt.Sprintf("failed in a mismatch on %s, from rank %d to rank %d", send.number(), send.Rank, recv.Rank)
	f.Hint = "the receiver must expect the sender's count and type; exchange the count first if it varies"
	return f
}

func elements(c *Call) string {
	if c.Count == 0 {
		return "0 elements"
	}
	return fmt.Sprintf("%d %v", c.Count, c.Type)
}

func disagreement(calls []Call) *Finding {
	f := &Finding{Error: backend.Error{Class: backend.ErrMismatch, Differences: differences(calls)}}
	f.Ranks = minority(f.Differences)
	return f
}

// differences returns each value of each field on which the calls differ. Calls of
// different operations have no other field to compare.
func differences(calls []Call) []backend.Difference {
	all := distinct("operation", calls, func(c *Call) string { return c.Kind.String() })
	if len(all) > 0 {
		return all
	}
	all = slices.Concat(
		distinct("count", calls, func(c *Call) string { return strconv.Itoa(c.Count) }),
		distinct("type", calls, func(c *Call) string { return c.Type.String() }),
		distinct("operator", calls, func(c *Call) string { return c.Op.String() }))
	if calls[0].Kind.Rooted() {
		all = append(all, distinct("root", calls, func(c *Call) string { return strconv.Itoa(c.Peer) })...)
	}
	for i, field := range calls[0].Fields {
		all = append(all, distinct(field.Name, calls, func(c *Call) string { return c.Fields[i].Value })...)
	}
	return all
}

// distinct groups the ranks by their value of a field, or returns nil if they agree.
func distinct(field string, calls []Call, value func(*Call) string) []backend.Difference {
	var groups []backend.Difference
	index := make(map[string]int)
	for i := range calls {
		c, v := &calls[i], value(&calls[i])
		at, known := index[v]
		if !known {
			at, index[v] = len(groups), len(groups)
			groups = append(groups, backend.Difference{Field: field, Value: v})
		}
		g := &groups[at]
		if g.Ranks = append(g.Ranks, c.Rank); !slices.Contains(g.Sites, c.Site) {
			g.Sites = append(g.Sites, c.Site)
		}
	}
	if len(groups) < 2 {
		return nil
	}
	return groups
}

// minority returns the ranks that differ, in any field, from a value that more
// ranks hold than any other. With no such value it includes all.
func minority(diffs []backend.Difference) []int {
	atFault := make(map[int]bool)
	for _, field := range fields(diffs) {
		most, holders := 0, 0
		for _, d := range diffs {
			if d.Field == field && len(d.Ranks) > most {
				most, holders = len(d.Ranks), 1
			} else if d.Field == field && len(d.Ranks) == most {
				holders++
			}
		}
		for _, d := range diffs {
			if d.Field == field && (holders > 1 || len(d.Ranks) < most) {
				for _, rank := range d.Ranks {
					atFault[rank] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(atFault))
}

func fields(diffs []backend.Difference) []string {
	var names []string
	for _, d := range diffs {
		names = append(names, d.Field)
	}
	return slices.Compact(names)
}

func fieldNames(diffs []backend.Difference) string {
	names := fields(diffs)
	if last := len(names) - 1; last > 0 {
		return "the " + strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return "the " + names[0]
}

// describe gives a line to each value. Where they do not all fit, each field keeps its share.
func describe(diffs []backend.Difference) string {
	names := fields(diffs)
	share := len(diffs)
	if share > maxLines {
		share = max(maxLines/len(names), 2)
	}
	var text strings.Builder
	for _, field := range names {
		values := slices.DeleteFunc(slices.Clone(diffs), func(d backend.Difference) bool { return d.Field != field })
		for i, d := range values[:min(share, len(values))] {
			fmt.Fprintf(&text, "\n%s %s on %s, at %s", field, d.Value, ranklist.Format(d.Ranks), places(d.Sites))
			if i == share-1 && len(values) > share {
				fmt.Fprintf(&text, "; and %d more values", len(values)-share)
			}
		}
	}
	return text.String()
}
