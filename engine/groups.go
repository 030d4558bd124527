package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/internal/cause"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// groupedErrors is the most errors that one answer covers, and maxGroups the most groups that it lists.
	groupedErrors = 20_000
	maxGroups     = 100
)

// An ErrorGroup is the errors of one device with one cause. Under
// [WithoutContent] it is all of a device's, and has no Cause and no Reason.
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
func (g ErrorGroup) Filter() repository.Filter {
	return repository.Filter{State: repository.Errored, Device: g.Device, Cause: g.Cause}
}

// ErrorGroups are a stretch of a queue's errors, grouped.
type ErrorGroups struct {
	// Groups are the largest, in falling order.
	Groups []ErrorGroup
	// Examined counts the errors in the stretch, and Unlisted those of them whose groups were too small to list.
	Examined, Unlisted int64
	// NextCursor leads to older errors. It is empty if there are none.
	NextCursor string
}

// ErrorGroups groups the queue's newest errors, or those beyond an earlier answer's NextCursor.
func (q *Queue) ErrorGroups(ctx context.Context, cursor string) (out ErrorGroups, err error) {
	last, err := parseCursor(cursor)
	if err != nil {
		return out, err
	}
	groups, byDevice := map[[2]string]*ErrorGroup{}, veiled(ctx)
	err = q.engine.db.Failures(ctx, q.queue.ID, last, groupedErrors+1, func(f repository.Failure) {
		if out.Examined == groupedErrors {
			out.NextCursor = strconv.FormatInt(last, 10)
			return
		}
		out.Examined, last = out.Examined+1, f.ID
		key := [2]string{f.Device}
		if byDevice {
			f.Reason = ""
		} else {
			key[1] = cause.Of(f.Reason)
		}
		g := groups[key]
		if g == nil {
			g = &ErrorGroup{Device: f.Device, Cause: key[1], First: f.At, Last: f.At, Sample: f.ID, Reason: f.Reason}
			groups[key] = g
		}
		if g.Count++; f.At.Before(g.First) {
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
	return out, unavailable(err)
}
