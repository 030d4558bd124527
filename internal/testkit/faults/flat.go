package faults

import "slices"

// Flat compares the median of a series' last quarter with that of its second,
// since the first is for warming up. It may rise by a tenth, plus slack. A
// series too short to have quarters is not flat.
func Flat(series []float64, slack float64) (early, late float64, flat bool) {
	quarter := len(series) / 4
	if quarter == 0 {
		return 0, 0, false
	}
	median := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[len(part)/2] }
	early = median(series[quarter : 2*quarter])
	late = median(series[len(series)-quarter:])
	return early, late, late <= early*1.1+slack
}
