package web

import (
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/chart"
	"github.com/sluice-engine/sluice/web/route"
)

const periodParameter = "period"

type seriesJSON struct {
	Period      string       `json:"period"`
	StepSeconds float64      `json:"step_seconds"`
	Samples     []sampleJSON `json:"samples"`
}

type sampleJSON struct {
	At          time.Time `json:"at"`
	Seconds     float64   `json:"seconds"`
	Received    int64     `json:"received"`
	Processed   int64     `json:"processed"`
	Filtered    int64     `json:"filtered"`
	Errored     int64     `json:"errored"`
	Queued      int64     `json:"queued"`
	Delayed     int64     `json:"delayed"`
	LatencyMean *float64  `json:"latency_mean_seconds,omitempty"`
	LatencyMax  *float64  `json:"latency_max_seconds,omitempty"`
	LatencyP50  *float64  `json:"latency_p50_seconds,omitempty"`
	LatencyP99  *float64  `json:"latency_p99_seconds,omitempty"`
}

func seriesToJSON(s inspect.Series) seriesJSON {
	return seriesJSON{Period: s.Name, StepSeconds: s.Step.Seconds(), Samples: route.Map(s.Samples, func(s telemetry.Sample) sampleJSON {
		out := sampleJSON{
			At: s.At.UTC(), Seconds: s.Through.Sub(s.At).Seconds(), Queued: s.Queued, Delayed: s.Delayed,
			Received: s.Received, Processed: s.Processed, Filtered: s.Filtered, Errored: s.Errored,
		}
		if s.Settled() > 0 {
			out.LatencyMean = new(s.LatencySum / float64(s.Settled()))
			out.LatencyMax = &s.LatencyMax
		}
		out.LatencyP50 = percentileToJSON(s, 50)
		out.LatencyP99 = percentileToJSON(s, 99)
		return out
	})}
}

// percentileToJSON returns nil for a percentile that is not known.
func percentileToJSON(s telemetry.Sample, percent int64) *float64 {
	seconds, known := s.LatencyPercentile(percent)
	if !known {
		return nil
	}
	return &seconds
}

// getSeries answers for the channel that the path names, or else for all.
func (s overviewServer) getSeries(r *http.Request) (seriesJSON, error) {
	series, err := s.as(r.Context()).Series(r.Context(), chi.URLParam(r, "channel"), r.URL.Query().Get(periodParameter))
	return seriesToJSON(series), err
}

func getQueueSeries(r *http.Request, q *operate.Queue) (seriesJSON, error) {
	series, err := q.Series(r.Context(), r.URL.Query().Get(periodParameter))
	return seriesToJSON(series), err
}

// channelCharts draws one channel, or all if channel is empty, for the template "charts".
func (s *Server) channelCharts(r *http.Request, channel string) (chart.Set, error) {
	series, err := s.as(r.Context()).Series(r.Context(), channel, r.URL.Query().Get(periodParameter))
	if err != nil {
		return chart.Set{}, err
	}
	return chart.Draw(series), nil
}

func (s overviewServer) showCharts(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "charts")
	if err != nil {
		return err
	}
	series, err := q.Series(r.Context(), r.URL.Query().Get(periodParameter))
	if err != nil {
		return err
	}
	charts := chart.Draw(series)
	charts.TotalsPath = head.Path() + "/totals"
	return s.render(w, r, http.StatusOK, "charts", struct {
		queueHead
		Charts chart.Set
	}{head, charts})
}
