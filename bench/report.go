package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

// A report has the medians of a run.
type report struct {
	Ratios map[string]float64 `json:"ratios"`
	// Rates are in messages a second. The name of each other figure gives its unit.
	Rates   map[string]float64 `json:"rates"`
	Figures map[string]float64 `json:"figures"`
	Setup   map[string]string  `json:"setup"`
}

func newReport() *report {
	return &report{Ratios: map[string]float64{}, Rates: map[string]float64{}, Figures: map[string]float64{}}
}

// compare reports a ratio, unless a measurement has failed and left no results.
func (r *report) compare(key string, ours []float64, others ...[]float64) {
	if ours != nil {
		r.Ratios[key] = ratio(ours, others...)
	}
}

// addMedians adds the median of each entry of the rounds, which have the same entries.
func (r *report) addMedians(rounds []*report) {
	for i, section := range r.sections() {
		for key := range rounds[0].sections()[i] {
			var values []float64
			for _, round := range rounds {
				values = append(values, round.sections()[i][key])
			}
			section[key] = median(values)
		}
	}
}

func (r *report) sections() []map[string]float64 {
	return []map[string]float64{r.Ratios, r.Rates, r.Figures}
}

// ratio divides ours by the highest of the others in each round, and returns the median.
func ratio(ours []float64, others ...[]float64) float64 {
	ratios := make([]float64, len(ours))
	for round := range ours {
		best := 0.0
		for _, other := range others {
			best = max(best, other[round])
		}
		ratios[round] = ours[round] / best
	}
	return median(ratios)
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (r *report) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	section := func(title, format string, values map[string]float64) {
		if len(values) > 0 {
			fmt.Fprintf(table, "\n%s\n", title)
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			fmt.Fprintf(table, "  %s\t"+format+"\n", name, values[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Setup)) {
		fmt.Fprintf(table, "%s\t%s\n", name, r.Setup[name])
	}
	section("Ratios", "%9.2f", r.Ratios)
	section("Messages a second", "%9.0f", r.Rates)
	section("Other figures", "%9.2f", r.Figures)
	return table.Flush()
}
