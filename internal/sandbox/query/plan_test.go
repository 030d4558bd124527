package query

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestOnlyLinearProgramsRunInsideTheNode(t *testing.T) {
	for source, linear := range map[string]bool{
		`.status == "paid" and .total > 10`:            true,
		`{id, total: (.net + .tax), at: now, $key}`:    true,
		`.lines | map({sku, cents: (.price - 1)})`:     true,
		`[.lines[] | select(.sku | startswith("A"))]`:  true,
		`.a.b = "x\(.c)" | del(.d)`:                    true,
		`if .a then $meta.x elif .b then 1 else 2 end`: true,
		`.price * .qty`:                   false,
		`.slots[.n] = 1`:                  false,
		`.slots[999999999] = 1`:           false,
		`[range(.n)]`:                     false,
		`[.a[] + .b[]]`:                   false,
		`[{a: .a[], b: .b[]}]`:            false,
		`["\(.a[])\(.b[])"]`:              false,
		`[.a[.b[]]]`:                      false,
		`[.a[][.b]]`:                      false,
		`[.a[] | $body]`:                  false,
		`map({$meta})`:                    false,
		`. as $all | map($all)`:           false,
		`join(.[0])`:                      false,
		`.a - .b`:                         false,
		`[..]`:                            false,
		`[if .a[] then . else . end]`:     false,
		`def length: repeat(1); [length]`: false,
		`reduce .[] as $x (""; . + .)`:    false,
		strings.Repeat(`. + . | `, 30) + `length`:               false,
		strings.Repeat(`tojson | `, 30) + `length`:              false,
		strings.Repeat(`"\(.)\(.)" | `, 30) + `length`:          false,
		strings.Repeat(`try error(. + .) catch . | `, 30) + `1`: false,
	} {
		p, err := mustCompile(t, source, Limits{}).plan(t.Context(), message(`{"a":1}`))
		if err != nil || p.local != linear {
			t.Errorf("%.60s: it runs inside the node: %t (%v), want %t", source, p.local, err, linear)
		}
	}
}

// padded returns an object's JSON with a member that makes it a large body.
func padded(object string) string {
	return `{"padding":[` + strings.Repeat(`{"a":"\"}"},`, smallInput/10) + `0], ` + object[1:]
}

func TestWhereAProgramRunsChangesNoResult(t *testing.T) {
	const body = `{"a":0, "\u0061" : {"b":1,"c":[null,1.10]},"s":"text"}`
	proptest.Check(t, func(rt *rapid.T) {
		source := drawProgram(rt, rapid.IntRange(0, 2).Draw(rt, "depth"))
		e := mustCompile(t, source, Limits{})
		inWorker := *e
		inWorker.cost = cost{factor: math.Inf(1)}
		if got, want := outcome(t.Context(), &inWorker, message(body)), outcome(t.Context(), e, message(body)); got != want {
			rt.Fatalf("%s: a worker gives %s, want %s", source, got, want)
		}
		if e.reads.whole {
			return
		}
		if got, want := outcome(t.Context(), e, message(padded(body))), outcome(t.Context(), e, message(body)); got != want {
			rt.Fatalf("%s: a narrowed body gives %s, want %s", source, got, want)
		}
	})
}

func TestAProgramExceedsItsMemoryLimitAndTheNextOneRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: fills the memory of several workers")
	}
	limits := Limits{Memory: 64 * devices.MB, Time: math.MaxInt32 * 100}
	for source, want := range map[string]string{
		`"x" * 1e9`:                           "more than its limit of 64MB of memory",
		`[range(1e9)]`:                        "more than its limit of 64MB of memory",
		`def deeper: 1 + deeper; deeper`:      "more than its limit of 64MB of memory",
		`reduce range(40) as $i ("x"; . + .)`: "more than its limit of 64MB of memory",
		`"x" * 17e6`:                          "results above 16MB",
	} {
		_, _, err := mustCompile(t, source, limits).Value(t.Context(), message("{}"))
		if !devices.IsPermanent(err) || !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
	// This is too much for a small worker.
	if got := outcome(t.Context(), mustCompile(t, `"x" * 34e6 | utf8bytelength`, limits), message("{}")); got != "34000000" {
		t.Errorf("a program within the limit gives %s", got)
	}
}

func TestElementsAreTheSameHoweverTheyAreRead(t *testing.T) {
	const object = `{"rows":0,"rows":[ {"b":1.10,"a":[]} ,"te\"xt",null,7 ]}`
	want := []string{`{"a":[],"b":1.10}`, `te"xt`, "null", "7"}
	for _, source := range []string{".rows", "[.rows[]]", "[limit(9; .rows[])]"} {
		for _, body := range []string{object, padded(object)} {
			array, err := Elements(context.Background(), mustCompile(t, source, Limits{}), message(body))
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for element := range array.Bodies {
				got = append(got, string(element))
			}
			if !slices.Equal(got, want) || array.Len != len(want) || array.Type != "array" {
				t.Errorf("%s on %d bytes: got %d elements of an %s, %q", source, len(body), array.Len, array.Type, got)
			}
		}
	}
}
