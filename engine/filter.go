package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// countStep is how many matches one step of a count takes.
const countStep = 2000

// CheckFilter refuses a filter that makes no sense for the queue and, under
// [WithoutContent], one whose matches would tell of content.
func (q *Queue) CheckFilter(ctx context.Context, f repository.Filter) error {
	if f.State != "" && !slices.Contains(repository.States(), f.State) {
		return refuse(ErrInvalid, "there is no state %.64q; the states are queued, delayed, processed, filtered, errored and shelved", f.State)
	}
	for name := range f.Fields {
		if declared := q.fields(); q.gone == nil && !slices.Contains(declared, name) {
			return refuse(ErrInvalid, "the queue %s declares no field %.64q; it has %s", q.Name, name, cmp.Or(strings.Join(declared, ", "), "none"))
		}
	}
	for _, t := range []time.Time{f.Since, f.Until} {
		if year := t.UTC().Year(); year < 1 || year > 9999 {
			return refuse(ErrInvalid, "a filter's times lie in the years 1 to 9999, not in %d", year)
		}
	}
	switch {
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		return refuse(ErrInvalid, `"since" must be earlier than "until"`)
	case len(f.Contains) > 0:
		return needContent(ctx, "a search of bodies")
	case f.Reason != "" || f.Cause != "":
		return needContent(ctx, "a search of reasons")
	}
	return nil
}

// A Total is how many messages a filter picks.
type Total struct {
	Count int64
	// AtLeast says that counting stopped early, so that there may be more.
	AtLeast bool
	// Unsearched counts the restricted messages whose bodies the caller may not search.
	Unsearched int64
}

// Count counts the messages that a filter picks, for two seconds at most. The
// count of a whole state, or of the whole queue, is always exact.
func (q *Queue) Count(ctx context.Context, f repository.Filter) (total Total, err error) {
	if err := q.CheckFilter(ctx, f); err != nil {
		return total, err
	}
	if !f.Narrows() {
		counts, err := q.engine.db.Counts(ctx, q.queue.ID)
		for _, state := range repository.States() {
			if f.State == "" || f.State == state {
				total.Count += counts.Of(state)
			}
		}
		return total, unavailable(err)
	}
	scan := repository.Scan{Filter: scoped(ctx, f), Limit: countStep}
	for began := time.Now(); ; {
		found, err := q.engine.db.Scan(ctx, q.queue.ID, scan)
		if err != nil {
			return Total{}, unavailable(err)
		}
		scan.Cursor, total.AtLeast = found.Cursor, found.Cursor != 0
		total.Count += int64(len(found.Messages))
		total.Unsearched += int64(len(found.Unsearched))
		if !total.AtLeast || time.Since(began) > scanFor {
			return total, nil
		}
	}
}
