package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/chart"
	"github.com/sluice-engine/sluice/web/problem"
)

// A totalsPage is a month of one queue, or of all.
type totalsPage struct {
	inspect.DailyTotals
	// Channel and Queue are empty for all queues.
	Channel, Queue string
	Path           string
	// Months are those that have totals, the newest first.
	Months []time.Time
	// Days has each day that was counted, including idle ones. Queues has each queue's sum for the month.
	Days, Queues []telemetry.DailyTotal
	Sum          telemetry.Totals
	Chart        chart.Month
}

func (s totalsServer) showTotals(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Get(monthParameter) == inspect.AllMonths {
		return problem.Invalid("the page shows one month at a time; download the CSV file for all months")
	}
	totals, err := s.read(r)
	if err != nil {
		return err
	}
	page := totalsPage{DailyTotals: totals, Channel: chi.URLParam(r, "channel"), Queue: chi.URLParam(r, "queue"), Days: sumByDay(totals)}
	page.Path = "/totals"
	if page.Queue != "" {
		page.Path = queuePath(page.Channel, page.Queue) + "/totals"
	} else {
		page.Queues = sumByQueue(totals.Rows)
	}
	for month := telemetry.MonthOf(totals.Today); !month.Before(telemetry.MonthOf(totals.FirstCounted)); month = month.AddDate(0, -1, 0) {
		page.Months = append(page.Months, month)
	}
	for _, row := range totals.Rows {
		page.Sum.Add(row.Totals)
	}
	page.Chart = chart.DrawMonth(totals.From, page.Days)
	return s.render(w, r, http.StatusOK, "totals", page)
}

// sumByDay returns a row for each day of the range. It leaves out the future, and the days before counting began.
func sumByDay(totals inspect.DailyTotals) (days []telemetry.DailyTotal) {
	sums := map[int64]telemetry.Totals{}
	for _, row := range totals.Rows {
		sum := sums[row.Day.Unix()]
		sum.Add(row.Totals)
		sums[row.Day.Unix()] = sum
	}
	for day := totals.From; day.Before(totals.Until); day = day.AddDate(0, 0, 1) {
		sum, hasRows := sums[day.Unix()]
		wasCounted := !day.Before(totals.FirstCounted) && !day.After(totals.Today)
		if hasRows || wasCounted {
			days = append(days, telemetry.DailyTotal{Day: day, Totals: sum})
		}
	}
	return days
}

func sumByQueue(rows []telemetry.DailyTotal) []telemetry.DailyTotal {
	sums := map[string]telemetry.DailyTotal{}
	for _, row := range rows {
		address := row.Channel + "/" + row.Queue
		row.Add(sums[address].Totals)
		sums[address] = row
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b telemetry.DailyTotal) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Queue, b.Queue))
	})
}
