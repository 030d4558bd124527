// Package chart computes the geometry of the console's charts and flow maps. It does no I/O.
// Templates turn its results into SVG.
package chart

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/humanize"
)

// A Set is the charts of one series. Every coordinate is a percentage of the plot, from its top left corner, so a
// chart fits any width without stretching its text.
type Set struct {
	Period  string
	Periods []telemetry.Period
	Times   []Tick
	// StepWidth is the width of one sample.
	StepWidth string
	All       []Chart
	// TotalsPath is the page of the queue's daily totals. It is empty if the series has several queues.
	TotalsPath string
}

// A Chart is one plot with its lines.
type Chart struct {
	Title, Unit string
	// LegendTitle says what the legend's figures are.
	LegendTitle string
	// EmptyText is shown if there are no lines to draw.
	EmptyText string
	Levels    []Tick
	Lines     []Line
	Tooltips  []Tooltip
}

// A Tick is a labelled position on an axis.
type Tick struct{ At, Label string }

// A Line has the colour of the state Tone. Path is SVG path data, and Overall is its figure for the whole period.
type Line struct{ Name, Tone, Path, Overall string }

// A Tooltip is shown while the pointer is over one sample.
type Tooltip struct{ At, Time, Values string }

// A measure is a line's value for each sample, or NaN where it has none.
type measure struct {
	name, tone string
	of         func(telemetry.Sample) float64
	// overall is the legend's figure for the whole period, or NaN.
	overall float64
}

// Draw returns the charts of throughput, backlog and latency.
func Draw(series inspect.Series) Set {
	type sample = telemetry.Sample
	latency := func(s sample, seconds float64) float64 {
		if s.Settled() == 0 {
			return math.NaN()
		}
		return seconds
	}
	percentile := func(percent int64) func(sample) float64 {
		return func(s sample) float64 {
			seconds, known := s.LatencyPercentile(percent)
			if !known {
				return math.NaN()
			}
			return seconds
		}
	}
	p := plot{Series: series, from: series.Start(series.Until), timeFormat: timeFormatFor(series.Period)}
	whole := wholePeriod(series.Samples)
	rate := func(name, tone string, count func(sample) int64) measure {
		perSecond := func(s sample) float64 { return float64(count(s)) / s.Through.Sub(s.At).Seconds() }
		return measure{name: name, tone: tone, of: perSecond, overall: float64(count(whole))}
	}
	level := func(name string, of func(sample) float64) measure {
		return measure{name: name, tone: name, of: of, overall: of(whole)}
	}
	// The samples of an earlier version have no histogram, so the period's percentiles leave them out.
	measured := wholePeriod(slices.DeleteFunc(slices.Clone(series.Samples), func(s sample) bool { return s.Latencies.Count() != s.Settled() }))
	quantile := func(name string, percent int64) measure {
		of := percentile(percent)
		return measure{name: name, tone: name, of: of, overall: of(measured)}
	}
	return Set{
		Period: series.Name, Periods: telemetry.Periods(), Times: p.times(), StepWidth: percent(p.x(p.from.Add(p.Step))),
		All: []Chart{
			p.draw(Chart{Title: "Throughput", Unit: "messages a second", LegendTitle: "Messages in the period"}, 0.2, humanize.Figure,
				rate("received", "queued", func(s sample) int64 { return s.Received }),
				rate("processed", "processed", func(s sample) int64 { return s.Processed }),
				rate("filtered", "filtered", func(s sample) int64 { return s.Filtered }),
				rate("errored", "errored", func(s sample) int64 { return s.Errored })),
			p.draw(Chart{Title: "Backlog", Unit: "most messages waiting", LegendTitle: "Highest in the period"}, 2, humanize.Figure,
				level("queued", func(s sample) float64 { return float64(s.Queued) }),
				level("delayed", func(s sample) float64 { return float64(s.Delayed) })),
			p.draw(Chart{Title: "Latency", Unit: "from received to settled", LegendTitle: "Over the period"}, 0.002, humanize.Seconds,
				quantile("median", 50),
				quantile("p99", 99),
				level("mean", func(s sample) float64 { return latency(s, s.LatencySum/float64(s.Settled())) }),
				level("slowest", func(s sample) float64 { return latency(s, s.LatencyMax) })),
		},
	}
}

// wholePeriod adds up the activity of the samples, and takes their highest backlog.
func wholePeriod(samples []telemetry.Sample) (whole telemetry.Sample) {
	for _, s := range samples {
		whole.Add(s.Activity)
		whole.Queued = max(whole.Queued, s.Queued)
		whole.Delayed = max(whole.Delayed, s.Delayed)
	}
	return whole
}

type plot struct {
	inspect.Series
	from time.Time
	timeFormat
}

// A timeFormat has the interval between the labels of the time axis, and the layouts for those labels and for
// tooltips.
type timeFormat struct {
	every       time.Duration
	axis, hover string
}

func timeFormatFor(p telemetry.Period) timeFormat {
	switch {
	case p.Length < time.Hour:
		return timeFormat{every: time.Minute, axis: "15:04", hover: "15:04:05 UTC"}
	case p.Length == time.Hour:
		return timeFormat{every: 15 * time.Minute, axis: "15:04", hover: "15:04:05 UTC"}
	case p.Length <= 24*time.Hour:
		return timeFormat{every: 6 * time.Hour, axis: "15:04", hover: "Mon 15:04 UTC"}
	}
	return timeFormat{every: 24 * time.Hour, axis: "Mon", hover: "Mon 2 Jan 15:04 UTC"}
}

func (p plot) x(t time.Time) float64 { return 100 * float64(t.Sub(p.from)) / float64(p.Length+p.Step) }

func percent(v float64) string { return strconv.FormatFloat(v, 'f', 2, 64) + "%" }

func (p plot) times() (ticks []Tick) {
	for t := p.from.Truncate(p.every); t.Before(p.Until); t = t.Add(p.every) {
		if x := p.x(t); x > 3 && x < 97 {
			ticks = append(ticks, Tick{percent(x), t.UTC().Format(p.axis)})
		}
	}
	return ticks
}

// draw returns a chart whose vertical axis reaches at least minTop.
func (p plot) draw(c Chart, minTop float64, format func(float64) string, measures ...measure) Chart {
	highest := 0.0
	for _, s := range p.Samples {
		var values []string
		for _, m := range measures {
			if v := m.of(s); !math.IsNaN(v) {
				highest = max(highest, v)
				values = append(values, m.name+" "+format(v))
			}
		}
		if values != nil {
			c.Tooltips = append(c.Tooltips, Tooltip{At: percent(p.x(s.At)), Time: s.At.UTC().Format(p.hover), Values: strings.Join(values, " · ")})
		}
	}
	if len(p.Samples) == 0 {
		c.EmptyText = "The first sample comes in a few seconds."
	} else if c.Tooltips == nil {
		c.EmptyText = "No message was settled in this period."
	}
	top := axisTop(highest, minTop)
	c.Levels = []Tick{{"0%", format(top)}, {"50%", format(top / 2)}, {"100%", "0"}}
	for i, m := range measures {
		line := p.line(m, top)
		if !math.IsNaN(m.overall) {
			line.Overall = format(m.overall)
		}
		// A line that is always zero would hide the first line, and could make a healthy chart look red.
		if i > 0 && !slices.ContainsFunc(p.Samples, func(s telemetry.Sample) bool { return m.of(s) > 0 }) {
			line.Path = ""
		}
		c.Lines = append(c.Lines, line)
	}
	return c
}

// line has a gap where a sample or its value is missing. Each segment begins with a dot, so that a single sample
// is visible.
func (p plot) line(m measure, top float64) Line {
	l := Line{Name: m.name, Tone: m.tone}
	var path strings.Builder
	var next time.Time
	for _, s := range p.Samples {
		v := m.of(s)
		if math.IsNaN(v) {
			continue
		}
		move := "M%.2f %.1fh0"
		if s.At.Equal(next) {
			move = "L%.2f %.1f"
		}
		fmt.Fprintf(&path, move, p.x(s.At.Add(p.Step/2)), 100-100*v/top)
		next = s.At.Add(p.Step)
	}
	l.Path = path.String()
	return l
}

// axisTop returns a round number that is at least as large as both arguments. Half of it is round too.
func axisTop(highest, minTop float64) float64 {
	highest = max(highest, minTop)
	power := math.Pow(10, math.Floor(math.Log10(highest)))
	for _, digit := range []float64{1, 2, 4, 6, 8} {
		if digit*power >= highest {
			return digit * power
		}
	}
	return 10 * power
}

// Sparkline returns the points of an SVG polyline that shows rates in a box of 100 by 20. It needs at least two rates.
func Sparkline(rates []float64) string {
	top := axisTop(slices.Max(rates), 0.1)
	var points strings.Builder
	for i, rate := range rates {
		fmt.Fprintf(&points, "%.1f,%.1f ", 100*float64(i)/float64(len(rates)-1), 19-18*rate/top)
	}
	return points.String()
}
