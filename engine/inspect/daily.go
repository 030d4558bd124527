package inspect

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// MonthLayout is the form of a month's name, for [time.Time.Format].
const MonthLayout = "2006-01"

// AllMonths is the name that stands for every month that is kept.
const AllMonths = "all"

// DailyTotals are the totals of one queue or of all, for a range of days in UTC.
type DailyTotals struct {
	// From is the first day, and Until is the day after the last.
	From, Until time.Time
	// FirstCounted is the first day for which any queue has totals, or today if none has. Earlier days are unknown.
	FirstCounted, Today time.Time
	// Rows are in order of day and then of name. A day on which a queue did nothing has no row.
	Rows []telemetry.DailyTotal
}

// DailyTotals returns the totals of every queue, including removed ones. See [Queue.DailyTotals].
func (in *Inspector) DailyTotals(ctx context.Context, month string) (DailyTotals, error) {
	return in.dailyTotals(ctx, 0, month)
}

// DailyTotals returns the totals of a month such as 2026-03, or of [AllMonths]. The default is the current month.
func (q *Queue) DailyTotals(ctx context.Context, month string) (DailyTotals, error) {
	return q.in.dailyTotals(ctx, q.ID, month)
}

func (in *Inspector) dailyTotals(ctx context.Context, queue record.QueueID, month string) (DailyTotals, error) {
	now := time.Now().UTC()
	t := DailyTotals{From: telemetry.MonthOf(now), Today: now.Truncate(24 * time.Hour)}
	t.Until = t.From.AddDate(0, 1, 0)
	switch month {
	case "":
	case AllMonths:
		t.From = telemetry.FirstKeptDay(now)
	default:
		start, err := time.Parse(MonthLayout, month)
		if err != nil {
			return t, errs.New(errs.ErrInvalid, "%.64q is not a month; write it as %s", month, now.Format(MonthLayout))
		}
		t.From = start
		t.Until = start.AddDate(0, 1, 0)
	}

	var err error
	t.Rows, err = monitor.DailyTotals(ctx, in.db, queue, t.From, t.Until)
	if err != nil {
		return t, errs.Database(err)
	}
	t.FirstCounted, err = monitor.FirstCountedDay(ctx, in.db)
	if t.FirstCounted.IsZero() {
		t.FirstCounted = t.Today
	}
	return t, errs.Database(err)
}
