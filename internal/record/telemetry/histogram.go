package telemetry

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// These are part of the stored format.
const (
	// firstBound is the upper bound of the bucket 0, in seconds. Each later bound is bucketGrowth times the one before.
	firstBound   = 1e-6
	bucketGrowth = 1.1
	// Buckets is the number of buckets. A stored entry is its count times Buckets, plus its bucket.
	Buckets = 1024
)

var logGrowth = math.Log(bucketGrowth)

// A Histogram counts durations by bucket. Histograms can be added without losing precision. The zero value is empty.
type Histogram map[int]int64

// Observe counts one duration.
func (h *Histogram) Observe(seconds float64) {
	bucket := 0
	if seconds > firstBound {
		bucket = int(math.Ceil(math.Log(seconds/firstBound) / logGrowth))
	}
	h.add(min(bucket, Buckets-1), 1)
}

func (h *Histogram) add(bucket int, count int64) {
	if *h == nil {
		*h = Histogram{}
	}
	(*h)[bucket] += count
}

// Count returns the number of durations.
func (h Histogram) Count() (count int64) {
	for _, n := range h {
		count += n
	}
	return count
}

// Percentile returns the shortest duration that the given percentage of all do not exceed, in seconds.
// It is within 5% of the exact value, or within a microsecond. It is 0 for an empty histogram.
func (h Histogram) Percentile(percent int64) float64 {
	rank := (h.Count()*percent + 99) / 100
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		rank -= h[bucket]
		if rank <= 0 {
			upper := firstBound * math.Pow(bucketGrowth, float64(bucket))
			return 2 * upper / (1 + bucketGrowth) // its relative error is the same at both ends of the bucket
		}
	}
	return 0
}

// Encode returns the stored entries, separated by spaces.
func (h Histogram) Encode() string {
	entries := make([]string, 0, len(h))
	for bucket, count := range h {
		entries = append(entries, strconv.FormatInt(count*Buckets+int64(bucket), 10))
	}
	return strings.Join(entries, " ")
}

// DecodeHistogram returns the sum of any number of encoded histograms that are separated by spaces.
func DecodeHistogram(text string) (Histogram, error) {
	var h Histogram
	for field := range strings.FieldsSeq(text) {
		entry, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("reading a histogram: %w", err)
		}
		h.add(int(entry%Buckets), entry/Buckets)
	}
	return h, nil
}
