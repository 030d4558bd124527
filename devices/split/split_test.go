package split_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/split"
)

func TestContract(t *testing.T) {
	for _, settings := range []string{"", "by: lines", "by: csv", "items: '[., 1, 2]'"} {
		devicetest.CheckExpander(t, split.Kind(), settings)
	}
}

func TestParts(t *testing.T) {
	for _, c := range []struct {
		settings, body string
		want           []string
	}{
		{"", `[ {"b": 1.10, "a": "<é>"}, 123456789012345678901234567890, "a\n\"b\"", "", null, [true] ]`,
			[]string{`{"a":"<é>","b":1.10}`, "123456789012345678901234567890", "a\n\"b\"", "", "null", "[true]"}},
		{"items: '[.lines[] + {id}]'", `{"id":7,"lines":[{"n":1},{"n":2}]}`, []string{`{"id":7,"n":1}`, `{"id":7,"n":2}`}},
		{"by: lines", "\uFEFFa\r\n\r\n\n b\rc \n\uFFFD", []string{"a", " b\rc ", "\uFFFD"}},
		{"by: lines", "a\r\r\n\r\r\nb\r\r\n", []string{"a", "b"}},
		{"by: lines", "[1,2]\n", []string{"[1,2]"}},
	} {
		parent := devices.NewMessage([]byte(c.body))
		parent.Meta = devices.Metadata{"origin": devices.Text("shop"), "split_index": devices.Number("9")}
		children, result := devicetest.Expand(t, split.Kind(), c.settings, parent)
		var got []string
		for i, child := range children {
			got = append(got, string(child.Body()))
			want := devices.Metadata{
				"origin":      devices.Text("shop"),
				"split_index": devices.Number(strconv.Itoa(i)), "split_count": devices.Number(strconv.Itoa(len(c.want))),
			}
			if !maps.Equal(child.Meta, want) {
				t.Errorf("%q: part %d has the metadata %v", c.body, i, child.Meta)
			}
		}
		if result != devices.Pass() || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %+v with %q, want %q", c.body, result, got, c.want)
		}
	}
}

func TestBodiesWithoutParts(t *testing.T) {
	for _, c := range []struct {
		settings, body string
		outcome        devices.Outcome
		reason         string
	}{
		{"", "[]", devices.Filtered, "the array is empty"},
		{"by: lines", "\uFEFF\r\n\n", devices.Filtered, "no line"},
		{"by: csv", "", devices.Filtered, "no row"},
		{"by: csv", "a,b\n,\n", devices.Filtered, "no row"},
		{"", "{}", devices.Failed, "gave an object"},
		{"", "[1,", devices.Failed, "not valid JSON"},
		{"", "7", devices.Failed, "gave a number"},
		{"items: .lines", "{}", devices.Failed, ".lines gave null"},
		{"items: empty", "{}", devices.Failed, "gave nothing"},
		{"items: .[]", "[[1],[2]]", devices.Failed, "collect them"},
	} {
		children, got := devicetest.Expand(t, split.Kind(), c.settings, devices.NewMessage([]byte(c.body)))
		if len(children) > 0 || got.Outcome != c.outcome || got.Permanent != (c.outcome == devices.Failed) || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%q on %q: got %+v and %d parts", c.settings, c.body, got, len(children))
		}
	}
}

func TestNoPartIsBuiltAfterARefusal(t *testing.T) {
	kind := split.Kind()
	device, err := kind.Open(devicetest.Config(t, kind, "by: lines"), devicetest.Env(t))
	if err != nil {
		t.Fatal(err)
	}
	full, m := devices.Permanent(errors.New("too many parts")), devices.NewMessage([]byte(strings.Repeat("x\n", 100_000)))
	var got devices.Result
	allocations := testing.AllocsPerRun(1, func() {
		got = device.(devices.Expander).Expand(t.Context(), m, func(context.Context, ...*devices.Message) []devices.Verdict {
			return []devices.Verdict{{Err: full}}
		})
	})
	if got != devices.Fail(full) || allocations > 1000 {
		t.Errorf("got %+v after %.0f allocations", got, allocations)
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, split.Kind(), "by: lines\nitems: .a", "only JSON has items")
	devicetest.Refuse(t, split.Kind(), "by: xml", "as in element: order")
	devicetest.Refuse(t, split.Kind(), "delimiter: ;", "is for csv")
	devicetest.Refuse(t, split.Kind(), "skip_lines: 1", "is for csv")
	devicetest.Refuse(t, split.Kind(), "by: csv\ndelimiter: ';;'", "one character")
	devicetest.Refuse(t, split.Kind(), "by: pdf", "xlsx")
	devicetest.Refuse(t, split.Kind(), "by: fixed", "names and widths")
	devicetest.Refuse(t, split.Kind(), "by: fixed\ncolumns: [id]", "needs a width")
	devicetest.Refuse(t, split.Kind(), "by: csv\ncolumns: [id, ID]", "already has this name")
	devicetest.Refuse(t, split.Kind(), "by: csv\nheader: false", "set columns")
	devicetest.Refuse(t, split.Kind(), "by: csv\ncharset: ansi", "windows-1252")
	devicetest.Refuse(t, split.Kind(), "by: csv\nskip_lines: -1", "negative")
}
