package units_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/units"
)

func FuzzDurationRoundTripsAndAgreesWithGo(f *testing.F) {
	for _, seed := range []string{"", "0", "250ms", "1.5s", "1h30m", "30d", "010s", ".5µs", "1..s", "-1s", "106751d23h47m16s854775807ns", "106752d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := units.ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := units.ParseDuration(units.FormatDuration(d)); d < 0 || again != d || err != nil {
			t.Fatalf("%q is %v, which comes back as %v, %v", text, d, again, err)
		}
		// Go rounds each fraction on its own.
		if want, err := time.ParseDuration(text); err == nil && (d-want).Abs() > time.Duration(strings.Count(text, ".")) {
			t.Fatalf("%q is %v, and in Go %v", text, d, want)
		}
	})
}

func FuzzSizeRoundTripsInEitherCase(f *testing.F) {
	for _, seed := range []string{"", "0", "512KB", "1.5mb", " 20 MiB", "1.5", "1,5MB", "010", "-1", "9223372036854775807", "8388608TB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := units.ParseSize(text)
		if err != nil {
			return
		}
		for _, respelt := range []string{units.FormatSize(size), strings.ToLower(units.FormatSize(size)), strings.ToUpper(text)} {
			if again, err := units.ParseSize(respelt); size < 0 || again != size || err != nil {
				t.Fatalf("%q is %d, but %q is %d, %v", text, size, respelt, again, err)
			}
		}
	})
}
