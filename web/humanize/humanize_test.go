package humanize

import (
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	for _, tc := range [][2]string{
		{Number(999), "999"},
		{Number(1234567), "1,234,567"},
		{Number(-123456), "-123,456"},
		{Count(1000, "message"), "1,000 messages"},
		{Size(1536), "1.5 KB"},
		{Micros(1250_000), "1.2 s"},
		{Micros(42_500), "42 ms"},
		{Relative(-time.Millisecond), "just now"},
		{Relative(-90 * time.Second), "1 min ago"},
		{Relative(72 * time.Hour), "in 3 days"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("got %q, want %q", tc[0], tc[1])
		}
	}
}
