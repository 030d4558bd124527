package query

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
)

// scopeWith returns a scope with the table t, whose columns are id and city.
func scopeWith(t testing.TB, keysAndCities ...string) Scope {
	t.Helper()
	var rows []jsonvalue.Object
	for i := 0; i < len(keysAndCities); i += 2 {
		rows = append(rows, jsonvalue.Object{{Name: "id", Value: keysAndCities[i]}, {Name: "city", Value: keysAndCities[i+1]}})
	}
	table, wrong := lookup.NewTable(rows)
	if wrong != nil {
		t.Fatalf("%+v", wrong)
	}
	return Scope{Tables: lookup.Tables{"t": table}}
}

func TestLookup(t *testing.T) {
	scope := scopeWith(t, "DE ", "Bremen", "42", "Graz", "1.10", "Lund", "9007199254740993", "Oulu", "true", "Pau", "null", "Riga")
	const body = `{"n":42,"f":42.00,"e":4.2e1,"v":1.10,"big":9007199254740993,"s":" DE"}`
	for program, want := range map[string]string{
		`lookup("t"; "DE")`: `{"city":"Bremen","id":"DE"}`,
		`[(.n, .f, .e, .n + 0, 84 / 2) as $k | lookup("t"; $k).city] | unique`: `["Graz"]`,
		`[lookup("t"; .v, .big, .big + 0, .s, true).city]`:                     `["Lund","Oulu","Oulu","Bremen","Pau"]`,
		`lookup("t"; "de")`:                              `jq: the table "t" has no key "de" in its first column, "id"`,
		`lookup("t"; .none)`:                             `jq: the table "t" has no key null in its first column, "id"`,
		`lookup("t"; "x" * 200)`:                         `jq: the table "t" has no key (a text of 200 bytes) in its first column, "id"`,
		`lookup("t"; [1]; 0)`:                            `jq: a key of the table "t" must be text or a number, not a list or an object`,
		`lookup(.s; 1; 0)`:                               `jq: there is no table " DE"; the channel has t`,
		`lookup(.n; 1)`:                                  `jq: the first argument of lookup must be the name of a table, as text`,
		`[lookup("t"; .none; .n), lookup("t"; 1; null)]`: `[42,null]`,
		`lookup("t"; 42; error("not needed")).city`:      `"Graz"`,
		`lookup("t"; 1; lookup("t"; 42)).city`:           `"Graz"`,
		`try lookup("t"; 1) catch "none"`:                `"none"`,
		`[(lookup("t"; 42) | .city = "x"), lookup("t"; 42)] | map(.city)`: `["x","Graz"]`,
		`def lookup(a; b): a + b; lookup("no"; "ne")`:                     `"none"`,
		`def lookup(k): lookup("t"; k).city; lookup(.n)`:                  `"Graz"`,
	} {
		checkEverywhere(t, mustCompileIn(t, scope, program), body, want)
	}
	own := mustImport(t, scope, `def lookup($a; $b): .[$a] + $b; def city: lookup("t"; .n; {}).city;`)
	checkEverywhere(t, mustCompileIn(t, own, `[lookup("n"; 1), city]`), body, `[43,"Graz"]`)
}

func TestLookupIsCheckedWhenCompiled(t *testing.T) {
	scope := scopeWith(t, "DE", "Bremen")
	for program, want := range map[string]string{
		`lookup("tt"; .a)`:                           `there is no table "tt"; the channel has t`,
		`lookup("t"; .a).town`:                       `has no column "town"; its header has "id, city`,
		`(lookup("t"; .a)).City`:                     `spells the column "City"`,
		`lookup("t"; .a) | {id, City}`:               `spells the column "City"`,
		`lookup("t"; .a) as $row | [.City, $row.ID]`: `spells the column "ID"`,
		`lookup("t"; .a).City`:                       `spells the column "City" as "city"`,
		`lookup("t"; .a; {}) | .CITY`:                `spells the column "CITY" as "city"`,
	} {
		if _, err := sourceIn(scope, program).Expression(Limits{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", program, err, want)
		}
	}
}

func TestOneLookupRunsInTheNodeAndReadsOnlyItsKey(t *testing.T) {
	scope := scopeWith(t, "DE", "Bremen")
	e := mustCompileIn(t, scope, `lookup("t"; .country).city`)
	p, err := e.plan(t.Context(), message(padded(`{"country":"DE"}`)))
	if err != nil || !p.local || string(p.message.Body()) != `{"country":"DE"}` || UsesXPath(e) {
		t.Errorf("the plan is local: %t, with the body %.40s, %v", p.local, p.message.Body(), err)
	}
	if e := mustCompileIn(t, scope, `map(lookup("t"; .))`); !math.IsInf(e.cost.factor, 1) {
		t.Errorf("a lookup for each element costs %v", e.cost)
	}
	wide := mustCompileIn(t, scopeWith(t, "DE", strings.Repeat("x", smallResult)), `lookup("t"; .country)`)
	if p, _ := wide.plan(t.Context(), message(`{}`)); p.local {
		t.Error("a program that may copy a very large row runs in the node")
	}
}

func TestAWorkerUsesTheTablesOfEachJob(t *testing.T) {
	for _, city := range []string{"Bremen", "Graz"} {
		checkEverywhere(t, mustCompileIn(t, scopeWith(t, "1", city), `lookup("t"; 1).city`), `{}`, strconv.Quote(city))
	}
}

func TestATableTakesNoneOfAWorkersMemory(t *testing.T) {
	var cells []string
	for i := range 4000 {
		cells = append(cells, strconv.Itoa(i), fmt.Sprintf("%010000d", i))
	}
	source := sourceIn(scopeWith(t, cells...), `reduce (range(4000), 7, 7) as $i (0; . + (lookup("t"; $i).city[-4:] | tonumber))`)
	e, err := source.Expression(Limits{Memory: 32 * devices.MB, Time: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	if got := outcome(t.Context(), e, message(`{}`)); got != "7998014" {
		t.Errorf("got %s", got)
	}
}

func TestLookupInAScript(t *testing.T) {
	scope := scopeWith(t, "42", "Graz", "9007199254740993", "Oulu")
	for script, want := range map[string]string{
		`msg.body = [lookup("t", msg.body.n), lookup("t", msg.body.big).city]`: `[{"id":"42","city":"Graz"},"Oulu"]`,
		`msg.body = [lookup("t", 1, 0), lookup("t", msg.body.none, null)]`:     `[0,null]`,
		`msg.body = [lookup("t", 1, undefined) === undefined]`:                 `[true]`,
		`lookup("t", 42).city = "x"; msg.body = [lookup("t", "42").city]`:      `["Graz"]`,
		`function lookup() { return 1 }; msg.body = [lookup()]`:                `[1]`,
		`const lookup = {a: 2}; msg.body = [lookup.a]`:                         `[2]`,
		`lookup("t", "FR")`: `TypeError: the table "t" has no key "FR" in its first column, "id" at line 1`,
		`lookup("u", 1, 0)`: `TypeError: there is no table "u"`,
	} {
		m := message(`{"n":42,"big":9007199254740993}`)
		result := Script(Code(script, Limits{}, scope), nil, devices.MB).Process(t.Context(), m)
		got := string(m.Body())
		if result.Outcome != devices.Passed {
			got = result.Reason
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}
