package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine"
)

// chainsShown is how many of the most troubled channels show their devices.
const chainsShown = 2

type overviewPage struct {
	// Troubled has the worst first.
	Troubled, Calm []channelRow
	Total          int
	Charts         charts
	Alerts         alertPanel
	// Gone are the queues that hold messages and are in no loaded channel.
	Gone []engine.Stranded
	// Nodes is where the nodes differ.
	Nodes   engine.Differences
	Refused []engine.RefusedReload
}

// A channelRow is a channel with its figures over all its queues.
type channelRow struct {
	engine.ChannelStatus
	Queued, Delayed, Processed int64
	ShowsChain                 bool
	// Rate is the trend's last value, and Spark the whole of it as a line in a box of 100 by 20.
	Rate, Spark string
}

func (s *Server) showOverview(w http.ResponseWriter, r *http.Request) error {
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	trends, err := s.engine.Trends(r.Context())
	if err != nil {
		return err
	}
	page := overviewPage{Total: len(channels)}
	if page.Charts, err = s.channelCharts(r, ""); err != nil {
		return err
	}
	cluster, err := s.engine.Nodes(r.Context())
	if err != nil {
		return err
	}
	page.Nodes, page.Refused = cluster.Differences, cluster.Refused
	if page.Alerts, err = s.alertPanel(r.Context(), "", ""); err != nil {
		return err
	}
	if page.Gone, err = s.engine.GoneQueues(r.Context()); err != nil {
		return err
	}
	engine.Rank(channels)
	for _, c := range channels {
		if row := newChannelRow(c, trends[c.Name]); c.Trouble().Any() || page.Alerts.isOpenIn(c.Name) {
			row.ShowsChain = len(page.Troubled) < chainsShown
			page.Troubled = append(page.Troubled, row)
		} else {
			page.Calm = append(page.Calm, row)
		}
	}
	return s.render(w, r, http.StatusOK, "overview", page)
}

// Stranded counts the waiting and errored messages of the queues that are gone.
func (p overviewPage) Stranded() (n int64) {
	for _, q := range p.Gone {
		n += q.Waiting + q.Errored
	}
	return n
}

func newChannelRow(c engine.ChannelStatus, trend []float64) channelRow {
	if trend == nil { // a reload has just removed the channel
		trend = []float64{0, 0}
	}
	row := channelRow{ChannelStatus: c, Rate: formatRate(trend[len(trend)-1])}
	for _, d := range c.Devices {
		if q := d.Queue; q != nil {
			row.Queued += q.Counts.Queued
			row.Delayed += q.Counts.Delayed
			row.Processed += q.Counts.Processed
		}
	}
	top := axisTop(slices.Max(trend), 0.1)
	var line strings.Builder
	for i, rate := range trend {
		fmt.Fprintf(&line, "%.1f,%.1f ", 100*float64(i)/float64(len(trend)-1), 19-18*rate/top)
	}
	row.Spark = line.String()
	return row
}
