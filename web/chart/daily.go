package chart

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/humanize"
)

// A Month is a bar chart of daily totals. Its coordinates are percentages, as in a [Set].
type Month struct {
	Levels, Days []Tick
	Bars         []Bar
	Tooltips     []Tooltip
	// DayWidth and BarWidth are the widths of one day and of one bar.
	DayWidth, BarWidth string
}

// A Bar is a rectangle in the colour of the state Tone.
type Bar struct{ Tone, X, Y, Height string }

// barShare is the part of a day's width that each of its two bars takes.
const barShare = 0.38

// DrawMonth returns the chart of the month that begins at start. Each day has a bar for what was
// received, and beside it a stack of the outcomes.
func DrawMonth(start time.Time, days []telemetry.DailyTotal) Month {
	length := start.AddDate(0, 1, -1).Day()
	width := 100 / float64(length)
	var highest int64
	for _, d := range days {
		highest = max(highest, d.Received, d.Processed+d.Filtered+d.Errored)
	}
	top := axisTop(float64(highest), 2)
	m := Month{
		Levels:   []Tick{{"0%", humanize.Figure(top)}, {"50%", humanize.Figure(top / 2)}, {"100%", "0"}},
		DayWidth: percent(width),
		BarWidth: percent(barShare * width),
	}
	for day := 1; day <= length; day += 7 {
		m.Days = append(m.Days, Tick{percent((float64(day) - 0.5) * width), strconv.Itoa(day) + start.Format(" Jan")})
	}
	for _, d := range days {
		left := float64(d.Day.Day()-1) * width
		middle := left + width/2
		m.addBar("queued", middle-barShare*width, 0, d.Received, top)
		m.addBar("processed", middle, 0, d.Processed, top)
		m.addBar("filtered", middle, d.Processed, d.Filtered, top)
		m.addBar("errored", middle, d.Processed+d.Filtered, d.Errored, top)
		values := fmt.Sprintf("received %s · processed %s · filtered %s · errored %s",
			humanize.Number(d.Received), humanize.Number(d.Processed), humanize.Number(d.Filtered), humanize.Number(d.Errored))
		m.Tooltips = append(m.Tooltips, Tooltip{At: percent(left), Time: d.Day.Format("Mon 2 Jan"), Values: values})
	}
	return m
}

// addBar adds a bar for count, on top of the count below. It is never too thin to see.
func (m *Month) addBar(tone string, x float64, below, count int64, top float64) {
	if count == 0 {
		return
	}
	const minHeight = 1
	height := max(100*float64(count)/top, minHeight)
	y := 100 - 100*float64(below)/top - height
	m.Bars = append(m.Bars, Bar{Tone: tone, X: percent(x), Y: percent(y), Height: percent(height)})
}
