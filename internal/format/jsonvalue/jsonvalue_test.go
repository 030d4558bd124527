package jsonvalue_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

func parse(t *testing.T, text string) any {
	t.Helper()
	value, ok := jsonvalue.Parse([]byte(text))
	if !ok {
		t.Fatalf("cannot parse %s", text)
	}
	return value
}

func TestParseRefusesAnythingButOneValue(t *testing.T) {
	for _, text := range []string{"", "{} {}", "1 x", `{"a":`, "01", "NaN"} {
		if value, ok := jsonvalue.Parse([]byte(text)); ok {
			t.Errorf("%q was parsed as %v", text, value)
		}
	}
}

func TestPrintingSortsMembersAndKeepsNumbers(t *testing.T) {
	value := parse(t, `{ "b": [1.10], "a": "<&>" }`)
	if got := jsonvalue.Compact(value); got != `{"a":"<&>","b":[1.10]}` {
		t.Errorf("the compact text is %q", got)
	}
	if got := jsonvalue.Indented(value); got != "{\n  \"a\": \"<&>\",\n  \"b\": [\n    1.10\n  ]\n}\n" {
		t.Errorf("the indented text is %q", got)
	}
}

func TestEqualAndDifferencesCompareByValue(t *testing.T) {
	long := strings.Repeat("7", 2000)
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"1", "1.0", true},
		{"100", "1E+2", true},
		{"0.015", "15e-3", true},
		{"-0", "0.0e5", true},
		{"1", "-1", false},
		{"1", "10", false},
		{"9007199254740993", "9007199254740992", false},
		{long, long + ".0", true},
		{long + "1", long + "2", false},
		{"1e999999999", "10e999999998", true},
		{"1e99999999999999999999", "2e99999999999999999999", false},
		{"1e-999999999", "0", false},
		{"1e" + long, "1e" + long, true},
		{"1e" + long, "2e" + long, false},
		{"1", `"1"`, false},
		{"null", "false", false},
		{"[]", "{}", false},
		{"null", "{}", false},
		{"[1, 2]", "[2, 1]", false},
		{"[1]", "[1, null]", false},
		{`{"a": 1, "b": [true]}`, `{"b":[true],"a":1.0}`, true},
		{`{"a": null}`, "{}", false},
	} {
		for _, pair := range [][2]string{{c.a, c.b}, {c.b, c.a}} {
			a := parse(t, pair[0])
			b := parse(t, pair[1])
			equal := jsonvalue.Equal(a, b)
			differences := slices.Collect(jsonvalue.Differences(a, b))
			if equal != c.want || (len(differences) == 0) != c.want {
				t.Errorf("%.40q: equal is %t with %d differences, want %t", pair, equal, len(differences), c.want)
			}
		}
	}
}

func TestDifferencesHavePathsAndAreSorted(t *testing.T) {
	before := parse(t, `{"z": true, "list": [{"a": "x", "b": "x"}], "same": 1}`)
	after := parse(t, `{"added": null, "list": [{"a": "y", "b": "z"}, "more"], "same": 1.0}`)
	want := []jsonvalue.Difference{
		{Path: []any{"added"}, Old: jsonvalue.Absent{}, New: nil},
		{Path: []any{"list", 0, "a"}, Old: "x", New: "y"},
		{Path: []any{"list", 0, "b"}, Old: "x", New: "z"},
		{Path: []any{"list", 1}, Old: jsonvalue.Absent{}, New: "more"},
		{Path: []any{"z"}, Old: true, New: jsonvalue.Absent{}},
	}
	if got := slices.Collect(jsonvalue.Differences(before, after)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	calls := 0
	jsonvalue.Differences(before, after)(func(jsonvalue.Difference) bool {
		calls++
		return calls < 2
	})
	if calls != 2 {
		t.Errorf("a walk that was stopped at the second difference yielded %d", calls)
	}
}

func TestAMaskMatchesAnyTextExceptInEqual(t *testing.T) {
	for _, c := range []struct {
		masked, text string
		want         bool
	}{
		{"[redacted]", "", true},
		{"Bearer [redacted]", "Bearer abc", true},
		{"a[redacted]b[redacted]c", "a1b2c", true},
		{"Bearer [redacted]", "Basic abc", false},
		{"a[redacted]b[redacted]c", "a12c", false},
		{"a[redacted]c", "abd", false},
		{"ab[redacted]bc", "abc", false},
		{"a", "aa", false},
	} {
		if jsonvalue.TextsMatch(c.masked, c.text) != c.want || jsonvalue.TextsMatch(c.text, c.masked) != c.want {
			t.Errorf("%q and %q: want a match to be %t", c.masked, c.text, c.want)
		}
		differences := slices.Collect(jsonvalue.Differences([]any{c.masked}, []any{c.text}))
		if (len(differences) == 0) != c.want {
			t.Errorf("%q and %q have the differences %v", c.masked, c.text, differences)
		}
		if jsonvalue.Equal(c.masked, c.text) {
			t.Errorf("%q and %q are equal", c.masked, c.text)
		}
	}
}
