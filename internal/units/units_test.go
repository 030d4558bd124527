package units_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
	"github.com/sluice-engine/sluice/internal/units"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "250ms": 250 * time.Millisecond, "5s": 5 * time.Second, "30d": 720 * time.Hour,
		"1h30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "0.1s": 100 * time.Millisecond, "010s": 10 * time.Second,
		"2µs": 2 * time.Microsecond, "9223372036854775807ns": math.MaxInt64,
	} {
		if got, err := units.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"5": "add a unit", "1h30": "add a unit", "-1s": "negative", "106752d": "too large", "106751d24h": "too large",
		"": "such as", "s": "such as", "5M": "such as", "5 s": "such as", "1.2.3s": "such as", "1h-5m": "such as", "1e3s": "such as",
	} {
		if _, err := units.ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]devices.Size{
		"0": 0, "100": 100, "7b": 7, "512KB": 512 << 10, "20mb": 20 << 20, "1.5 GB": 3 << 29, "2TiB": 2 << 40,
	} {
		if got, err := units.ParseSize(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"-1KB": "negative", "8388608TB": "too large", "": "such as", "MB": "such as", "5M": "such as", "1.5": "such as", "1MB2KB": "such as",
	} {
		if _, err := units.ParseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestFormat(t *testing.T) {
	for _, tt := range [][2]string{
		{units.FormatDuration(0), "0s"}, {units.FormatDuration(90 * time.Minute), "1h30m"},
		{units.FormatDuration(720 * time.Hour), "30d"}, {units.FormatDuration(-1500 * time.Millisecond), "-1s500ms"},
		{units.FormatSize(0), "0B"}, {units.FormatSize(20 * devices.MB), "20MB"},
		{units.FormatSize(1536 * devices.KB), "1536KB"}, {units.FormatSize(1025), "1025B"},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %s, want %s", tt[0], tt[1])
		}
	}
}

func TestWhatIsFormattedReadsBack(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		n := rapid.Int64Min(0).Draw(t, "n")
		if got, err := units.ParseDuration(units.FormatDuration(time.Duration(n))); int64(got) != n || err != nil {
			t.Errorf("duration: got %d, %v", got, err)
		}
		if got, err := units.ParseSize(units.FormatSize(devices.Size(n))); int64(got) != n || err != nil {
			t.Errorf("size: got %d, %v", got, err)
		}
	})
}
