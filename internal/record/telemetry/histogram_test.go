package telemetry

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPercentilesOfMergedHistogramsAreWithinFivePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var exact []float64
		var encoded string
		// The durations lie between 20 microseconds and several days, in ranges of different widths.
		low := math.Log(20e-6) + 12*random.Float64()
		width := 12 * random.Float64()
		for range 1 + random.IntN(4) {
			var h Histogram
			for range 1 + random.IntN(300) {
				seconds := math.Exp(low + width*random.Float64())
				h.Observe(seconds)
				exact = append(exact, seconds)
			}
			encoded += h.Encode() + " "
		}
		merged, err := DecodeHistogram(encoded)
		if err != nil || merged.Count() != int64(len(exact)) {
			t.Fatalf("%d durations became %d: %v", len(exact), merged.Count(), err)
		}
		slices.Sort(exact)
		for _, percent := range []int64{1, 50, 99, 100} {
			want := exact[int(math.Ceil(float64(percent)*float64(len(exact))/100))-1]
			if got := merged.Percentile(percent); math.Abs(got-want) > 0.05*want {
				t.Fatalf("percentile %d of %d durations is %g, want %g", percent, len(exact), got, want)
			}
		}
	}
}

func TestAPercentileIsUnknownUnlessEveryLatencyWasCounted(t *testing.T) {
	a := Activity{Processed: 2, LatencyMax: 1}
	for observed := range 3 {
		if _, known := a.LatencyPercentile(50); known != (observed == 2) {
			t.Errorf("with %d of 2 latencies, known is %t", observed, known)
		}
		a.Latencies.Observe(1)
	}
}

func TestThirteenWholeMonthsAreKept(t *testing.T) {
	now := time.Date(2026, 4, 1, 1, 0, 0, 0, time.FixedZone("east", 2*60*60))
	if got := FirstKeptDay(now).Format(time.DateOnly); got != "2025-02-01" {
		t.Errorf("on 31 March in UTC, the first day is %s", got)
	}
}
