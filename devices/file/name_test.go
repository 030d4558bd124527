package file

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestEscapeName(t *testing.T) {
	for _, c := range []struct{ before, value, want string }{
		{"out/", "Größe_1-a.json", "Größe_1-a.json"},
		{"out/", "..", "%2E%2E"},
		{"out/", `../a\b`, "%2E.%2Fa%5Cb"},
		{"out/", "%2F \x00\xff", "%252F %00%FF"},
		{"", "", "%"},
		{"out/..", "", "%"},
		{"out/order", "", ""},
	} {
		if got, err := escapeName(c.before, c.value); err != nil || got != c.want {
			t.Errorf("%q after %q: got %q, %v; want %q", c.value, c.before, got, err, c.want)
		}
	}
}

func TestEscapedNameIsOneNameAndReversible(t *testing.T) {
	pieces := rapid.OneOf(rapid.SampledFrom([]string{".", "/", `\`, "%", "2E", "\x00", "\xff", "\uFFFD"}), rapid.String())
	proptest.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "pieces"), "")
		name, err := escapeName("out/", value)
		if err != nil || filepath.Dir(filepath.Join("out", name)) != "out" || name[0] == '.' || !utf8.ValidString(name) {
			t.Fatalf("got %q, %v", name, err)
		}
		if back, err := url.PathUnescape(name); value != "" && (err != nil || back != value) {
			t.Fatalf("%q reads back as %q, %v", name, back, err)
		}
	})
}
