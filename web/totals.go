package web

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

const monthParameter = "month"

// totalsServer serves the daily totals.
type totalsServer struct{ *Server }

func (s totalsServer) totalsRoutes() []route.Route {
	csv := route.Content{MediaType: "text/csv"}
	return []route.Route{
		route.Page("/totals", auth.Viewer, s.showTotals),
		route.Page("/totals.csv", auth.Viewer, s.getTotalsCSV),
		route.Page(queuePattern+"/totals", auth.Viewer, s.showTotals),
		route.Page(queuePattern+"/totals.csv", auth.Viewer, s.getTotalsCSV),
		route.Get(route.APIRoot+"/totals", auth.Viewer,
			"Gives the daily totals of every queue, including removed ones. Days are in UTC, and a queue's idle days are left out. "+
				"month is as in 2026-03, or all; the default is the current month. Days before first_counted are unknown.",
			s.getTotals).
			WithQuery(monthParameter),
		route.Raw(http.MethodGet, route.APIRoot+"/totals.csv", auth.Viewer, "Gives the daily totals of every queue as CSV.", s.getTotalsCSV).
			WithQuery(monthParameter).Returns(http.StatusOK, csv),
		route.Get(apiQueue+"/totals", auth.Viewer, "Gives a queue's daily totals.", s.getTotals).
			WithQuery(monthParameter),
		route.Raw(http.MethodGet, apiQueue+"/totals.csv", auth.Viewer, "Gives a queue's daily totals as CSV.", s.getTotalsCSV).
			WithQuery(monthParameter).Returns(http.StatusOK, csv),
	}
}

// read returns the totals of the queue that the path names, or else of all queues.
func (s totalsServer) read(r *http.Request) (inspect.DailyTotals, error) {
	month := r.URL.Query().Get(monthParameter)
	if chi.URLParam(r, "queue") == "" {
		return s.as(r.Context()).DailyTotals(r.Context(), month)
	}
	q, err := s.queue(r)
	if err != nil {
		return inspect.DailyTotals{}, err
	}
	return q.DailyTotals(r.Context(), month)
}

type dailyTotalsJSON struct {
	FirstCounted string           `json:"first_counted"`
	Days         []dailyTotalJSON `json:"days"`
}

type dailyTotalJSON struct {
	Day       string `json:"day"`
	Channel   string `json:"channel"`
	Queue     string `json:"queue"`
	Received  int64  `json:"received"`
	Processed int64  `json:"processed"`
	Filtered  int64  `json:"filtered"`
	Errored   int64  `json:"errored"`
	Requeued  int64  `json:"requeued"`
	Moved     int64  `json:"moved"`
	Estimated bool   `json:"estimated"`
}

func dailyTotalToJSON(t telemetry.DailyTotal) dailyTotalJSON {
	return dailyTotalJSON{
		Day: t.Day.Format(time.DateOnly), Channel: t.Channel, Queue: t.Queue, Received: t.Received, Processed: t.Processed,
		Filtered: t.Filtered, Errored: t.Errored, Requeued: t.Requeued, Moved: t.Moved, Estimated: t.Estimated,
	}
}

func (s totalsServer) getTotals(r *http.Request) (dailyTotalsJSON, error) {
	totals, err := s.read(r)
	return dailyTotalsJSON{FirstCounted: totals.FirstCounted.Format(time.DateOnly), Days: route.Map(totals.Rows, dailyTotalToJSON)}, err
}

func (s totalsServer) getTotalsCSV(w http.ResponseWriter, r *http.Request) error {
	totals, err := s.read(r)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := archive.WriteDailyCSV(&out, totals.Rows); err != nil {
		return err
	}
	name := "totals-" + cmp.Or(r.URL.Query().Get(monthParameter), totals.From.Format(inspect.MonthLayout)) + ".csv"
	if queue := chi.URLParam(r, "queue"); queue != "" {
		name = chi.URLParam(r, "channel") + "-" + queue + "-" + name
	}
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	route.Write(w, http.StatusOK, csvType, out.Bytes())
	return nil
}
