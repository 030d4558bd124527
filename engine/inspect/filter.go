package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// countStep is how many matches one step of a count takes.
const countStep = 2000

// CheckFilter refuses a filter that makes no sense for the queue and, for a
// viewer, one whose matches would reveal content.
func (q *Queue) CheckFilter(f record.Filter) error {
	if f.State != "" && !slices.Contains(record.States(), f.State) {
		return errs.New(errs.ErrInvalid,
			"there is no state %.64q; the states are queued, delayed, processed, filtered, errored and shelved", f.State)
	}
	declared := q.fields()
	for name := range f.Fields {
		if q.Loaded != nil && !slices.Contains(declared, name) {
			return errs.New(errs.ErrInvalid, "the queue %s declares no field %.64q; it has %s",
				q.Name, name, cmp.Or(strings.Join(declared, ", "), "none"))
		}
	}
	for _, t := range []time.Time{f.Since, f.Until} {
		if year := t.UTC().Year(); year < 1 || year > 9999 {
			return errs.New(errs.ErrInvalid, "a filter's times lie in the years 1 to 9999, not in %d", year)
		}
	}
	_, isSplit := record.ParseSplitID(f.Split)
	switch {
	case f.Split != "" && !isSplit:
		return errs.New(errs.ErrInvalid, "the id of a split has 32 hex digits, unlike %.64q", f.Split)
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		return errs.New(errs.ErrInvalid, `"since" must be earlier than "until"`)
	case len(f.Contains) > 0:
		return q.policy.requireContent("a search of bodies")
	case f.Reason != "" || f.Cause != "":
		return q.policy.requireContent("a search of reasons")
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

// Plus returns the sum of two totals.
func (t Total) Plus(other Total) Total {
	return Total{Count: t.Count + other.Count, AtLeast: t.AtLeast || other.AtLeast, Unsearched: t.Unsearched + other.Unsearched}
}

// Count counts the messages that a filter picks, for two seconds at most. The
// count of a whole state, or of the whole queue, is always exact.
func (q *Queue) Count(ctx context.Context, f record.Filter) (total Total, err error) {
	if err := q.CheckFilter(f); err != nil {
		return total, err
	}
	if !f.Narrows() {
		counts, err := messages.ReadCounts(ctx, q.db, q.ID)
		for _, state := range record.States() {
			if f.State == "" || f.State == state {
				total.Count += counts.Of(state)
			}
		}
		return total, errs.Database(err)
	}
	scan := search.Scan{Filter: q.policy.filter(f), Limit: countStep}
	began := time.Now()
	for {
		found, err := search.ScanQueue(ctx, q.db, q.ID, scan)
		if err != nil {
			return Total{}, errs.Database(err)
		}
		scan.Cursor = found.Cursor
		total.AtLeast = found.Cursor != 0
		total.Count += int64(len(found.Messages))
		total.Unsearched += int64(len(found.Unsearched))
		if !total.AtLeast || time.Since(began) > scanTimeout {
			return total, nil
		}
	}
}

// Scope returns the filter that searches only what the role may read.
func (q *Queue) Scope(f record.Filter) record.Filter { return q.policy.filter(f) }
