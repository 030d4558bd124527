package web

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// charts are a series, ready to be drawn. Every place in them is a percentage
// of the plot, from its top left, so that they fit any width without stretching their text.
type charts struct {
	Period  string
	Periods []repository.Period
	Times   []tick
	// StepWidth is that of one sample.
	StepWidth string
	All       []chart
}

type chart struct {
	Title, Unit string
	// Blank is what to say in place of lines, if there are none.
	Blank  string
	Levels []tick
	Lines  []chartLine
	Spots  []spot
}

type tick struct{ At, Label string }

// A chartLine has the colour of the state Tone. Last is its newest value.
type chartLine struct{ Name, Tone, Path, Last string }

// A spot is what hovering over one sample shows.
type spot struct{ At, Time, Values string }

// A measure is a line's value for each sample, or NaN where it has none.
type measure struct {
	name, tone string
	of         func(repository.Sample) float64
}

func drawCharts(series engine.Series) charts {
	type sample = repository.Sample
	rate := func(s sample, n int64) float64 { return float64(n) / s.Through.Sub(s.At).Seconds() }
	latency := func(s sample, seconds float64) float64 {
		if s.Settled() == 0 {
			return math.NaN()
		}
		return seconds
	}
	p := plot{series, series.Start(series.Until), timeMarks(series.Period)}
	return charts{
		Period: series.Name, Periods: repository.Periods(), Times: p.times(), StepWidth: percent(p.x(p.from.Add(p.Step))),
		All: []chart{
			p.draw("Throughput", "messages a second", 0.2, formatFigure,
				measure{"received", "queued", func(s sample) float64 { return rate(s, s.Received) }},
				measure{"processed", "processed", func(s sample) float64 { return rate(s, s.Processed) }},
				measure{"filtered", "filtered", func(s sample) float64 { return rate(s, s.Filtered) }},
				measure{"errored", "errored", func(s sample) float64 { return rate(s, s.Errored) }}),
			p.draw("Backlog", "most messages waiting", 2, formatFigure,
				measure{"queued", "queued", func(s sample) float64 { return float64(s.Queued) }},
				measure{"delayed", "delayed", func(s sample) float64 { return float64(s.Delayed) }}),
			p.draw("Latency", "from received to settled", 0.002, formatSeconds,
				measure{"mean", "mean", func(s sample) float64 { return latency(s, s.LatencySum/float64(s.Settled())) }},
				measure{"slowest", "slowest", func(s sample) float64 { return latency(s, s.LatencyMax) }}),
		},
	}
}

type plot struct {
	engine.Series
	from time.Time
	marks
}

// marks say how often the axis of time is labelled, and how times are written there and on hover.
type marks struct {
	every       time.Duration
	axis, hover string
}

func timeMarks(p repository.Period) marks {
	switch {
	case p.Length < time.Hour:
		return marks{time.Minute, "15:04", "15:04:05 UTC"}
	case p.Length == time.Hour:
		return marks{15 * time.Minute, "15:04", "15:04:05 UTC"}
	case p.Length <= 24*time.Hour:
		return marks{6 * time.Hour, "15:04", "Mon 15:04 UTC"}
	}
	return marks{24 * time.Hour, "Mon", "Mon 2 Jan 15:04 UTC"}
}

func (p plot) x(t time.Time) float64 { return 100 * float64(t.Sub(p.from)) / float64(p.Length+p.Step) }

func percent(v float64) string { return strconv.FormatFloat(v, 'f', 2, 64) + "%" }

func (p plot) times() (ticks []tick) {
	for t := p.from.Truncate(p.every); t.Before(p.Until); t = t.Add(p.every) {
		if x := p.x(t); x > 3 && x < 97 {
			ticks = append(ticks, tick{percent(x), t.UTC().Format(p.axis)})
		}
	}
	return ticks
}

// draw makes a chart whose axis reaches to least or beyond.
func (p plot) draw(title, unit string, least float64, format func(float64) string, measures ...measure) chart {
	c := chart{Title: title, Unit: unit}
	highest := 0.0
	for _, s := range p.Samples {
		var values []string
		for _, m := range measures {
			if v := m.of(s); !math.IsNaN(v) {
				highest, values = max(highest, v), append(values, m.name+" "+format(v))
			}
		}
		if values != nil {
			c.Spots = append(c.Spots, spot{percent(p.x(s.At)), s.At.UTC().Format(p.hover), strings.Join(values, " · ")})
		}
	}
	if len(p.Samples) == 0 {
		c.Blank = "The first sample comes in a few seconds."
	} else if c.Spots == nil {
		c.Blank = "No message was settled in this period."
	}
	top := axisTop(highest, least)
	c.Levels = []tick{{"0%", format(top)}, {"50%", format(top / 2)}, {"100%", "0"}}
	for i, m := range measures {
		line := p.line(m, top, format)
		// A line that never leaves zero would only cover the first, and paint a calm chart red.
		if i > 0 && !slices.ContainsFunc(p.Samples, func(s repository.Sample) bool { return m.of(s) > 0 }) {
			line.Path = ""
		}
		c.Lines = append(c.Lines, line)
	}
	return c
}

// line breaks where a sample or its value is missing. Each piece begins with a dot, which shows even if it is all there is.
func (p plot) line(m measure, top float64, format func(float64) string) chartLine {
	l := chartLine{Name: m.name, Tone: m.tone}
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
		next, l.Last = s.At.Add(p.Step), format(v)
	}
	l.Path = path.String()
	return l
}

// axisTop returns a round number, with a round half, that is no less than either argument.
func axisTop(highest, least float64) float64 {
	highest = max(highest, least)
	power := math.Pow(10, math.Floor(math.Log10(highest)))
	for _, digit := range []float64{1, 2, 4, 6, 8} {
		if digit*power >= highest {
			return digit * power
		}
	}
	return 10 * power
}
