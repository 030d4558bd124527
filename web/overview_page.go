package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/web/chart"
	"github.com/sluice-engine/sluice/web/humanize"
)

// chainsShown is how many of the channels that need attention show their devices.
const chainsShown = 2

type overviewPage struct {
	// NeedAttention has the most serious problems first.
	NeedAttention, Healthy []channelRow
	Total                  int
	Charts                 chart.Set
	Alerts                 alertPanel
	// Orphaned are the messages whose queue or device is in no loaded channel.
	Orphaned []plan.Stranded
	// Nodes lists the differences between the nodes.
	Nodes   inspect.Differences
	Refused []inspect.RefusedReload
}

// A channelRow is a channel with its figures over all its queues.
type channelRow struct {
	inspect.ChannelStatus
	Queued, Delayed, Processed int64
	ShowsChain                 bool
	// Rate is the latest throughput, and Spark is its trend as a [chart.Sparkline].
	Rate, Spark string
}

func (s overviewServer) showOverview(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.as(r.Context()).Channels(r.Context())
	if err != nil {
		return err
	}
	trends, err := s.as(r.Context()).Trends(r.Context())
	if err != nil {
		return err
	}
	page := overviewPage{Total: len(channels)}
	if page.Charts, err = s.channelCharts(r, ""); err != nil {
		return err
	}
	cluster, err := s.as(r.Context()).Nodes(r.Context())
	if err != nil {
		return err
	}
	page.Nodes = cluster.Differences
	page.Refused = cluster.Refused
	if page.Alerts, err = s.alertPanel(r.Context(), "", ""); err != nil {
		return err
	}
	if page.Orphaned, err = s.as(r.Context()).StrandedQuickly(r.Context()); err != nil {
		return err
	}
	inspect.Rank(channels)
	for _, c := range channels {
		row := newChannelRow(c, trends[c.Name])
		if c.NeedsAttention() {
			row.ShowsChain = len(page.NeedAttention) < chainsShown
			page.NeedAttention = append(page.NeedAttention, row)
		} else {
			page.Healthy = append(page.Healthy, row)
		}
	}
	return s.render(w, r, http.StatusOK, "overview", page)
}

// Stranded counts the stranded messages.
func (p overviewPage) Stranded() int64 { return plan.CountStranded(p.Orphaned) }

func newChannelRow(c inspect.ChannelStatus, trend []float64) channelRow {
	if trend == nil { // a reload has just removed the channel
		trend = []float64{0, 0}
	}
	row := channelRow{ChannelStatus: c, Rate: humanize.Rate(trend[len(trend)-1])}
	for _, d := range c.Devices {
		if q := d.Queue; q != nil {
			row.Queued += q.Counts.Queued
			row.Delayed += q.Counts.Delayed
			row.Processed += q.Counts.Processed
		}
	}
	row.Spark = chart.Sparkline(trend)
	return row
}
