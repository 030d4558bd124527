package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/cause"
	"github.com/sluice-engine/sluice/repository/search"
)

const (
	// groupedErrors is the most errors that one answer covers, and maxGroups the most groups that it lists.
	groupedErrors = 20_000
	maxGroups     = 100
)

// An ErrorGroup is the errors of one device that have the same cause. A viewer may not see causes, and so gets
// one group for each device, without Cause and Reason.
type ErrorGroup struct {
	Device, Cause string
	Count         int64
	// First and Last are when its messages failed.
	First, Last time.Time
	// Sample is the id of its newest message, and Reason the start of that one's.
	Sample int64
	Reason string
}

// Filter picks the group's messages.
func (g ErrorGroup) Filter() record.Filter {
	return record.Filter{State: record.Errored, Device: g.Device, Cause: g.Cause}
}

// ErrorGroups are a range of a queue's errors, grouped by device and cause.
type ErrorGroups struct {
	// Groups are the largest, in descending order of size.
	Groups []ErrorGroup
	// Examined counts the errors in the range, and Unlisted those of them whose groups were too small to list.
	Examined, Unlisted int64
	// NextCursor leads to older errors. It is empty if there are none.
	NextCursor string
}

// ErrorGroups groups the queue's newest errors, or those beyond an earlier answer's NextCursor.
func (q *Queue) ErrorGroups(ctx context.Context, token string) (out ErrorGroups, err error) {
	last, err := cursor.Parse(token)
	if err != nil {
		return out, err
	}
	groups := map[[2]string]*ErrorGroup{}
	err = search.Failures(ctx, q.db, q.ID, last, groupedErrors+1, func(f search.Failure) {
		if out.Examined == groupedErrors {
			out.NextCursor = strconv.FormatInt(last, 10)
			return
		}
		out.Examined++
		last = f.ID
		key := [2]string{f.Device, q.policy.content(cause.Of(f.Reason))}
		f.Reason = q.policy.content(f.Reason)
		g := groups[key]
		if g == nil {
			g = &ErrorGroup{Device: f.Device, Cause: key[1], First: f.At, Last: f.At, Sample: f.ID, Reason: f.Reason}
			groups[key] = g
		}
		g.Count++
		if f.At.Before(g.First) {
			g.First = f.At
		} else if f.At.After(g.Last) {
			g.Last = f.At
		}
	})
	largestFirst := func(a, b *ErrorGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(b.Sample, a.Sample))
	}
	for _, g := range slices.SortedFunc(maps.Values(groups), largestFirst) {
		if len(out.Groups) < maxGroups {
			out.Groups = append(out.Groups, *g)
		} else {
			out.Unlisted += g.Count
		}
	}
	q.policy.errorGroups(out.Groups)
	return out, errs.Database(err)
}
