package postgres_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestContract(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int)")
	devicetest.CheckProcessor(t, postgres.Kind(), settings(f.url, "INSERT INTO t VALUES ($1) RETURNING id", "params: [.id]", "into: meta.row"))
}

func TestParametersArriveAsTheyAre(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int8, price numeric, note text, blank text, absent text, paid bool, doc jsonb, raw bytea, key text)")
	m := devices.NewMessage([]byte(`{"id":9007199254740993,"price":12345678901234567890.1234567890120,"note":"O'Neil; -- $1 \\","blank":"","paid":true,"doc":[1.10]}`))
	m.IdempotencyKey = "k1"
	p := f.open("INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, decode($8, 'base64'), $9);",
		`params: [.id, .price, .note, .blank, .absent, .paid, .doc, '"a" | @base64', $idempotency_key]`)
	expectResult(t, p.Process(t.Context(), m), devices.Passed, false, "")
	f.expect("SELECT to_json(t) FROM t", `{"id":9007199254740993,"price":12345678901234567890.1234567890120,"note":"O'Neil; -- $1 \\","blank":"","absent":null,"paid":true,"doc":[1.10],"raw":"\\x61","key":"k1"}`)
	if x := m.TakeNotes().Exchange; x == nil || x.Status != "INSERT 0 1" {
		t.Errorf("the history has %+v", x)
	}
}

func TestLookups(t *testing.T) {
	f := newFixture(t, "")
	const series = "SELECT generate_series(1, $1::int) AS n"
	for _, c := range []struct{ statement, more, body, want string }{
		{`SELECT $1::int8 AS id, 1.10 AS price, 'NaN'::float8 AS nan, true AS b, NULL AS nil, '<é>' AS s, '{"a": 1}'::jsonb AS j, '2030-01-31 10:00:00.5+01'::timestamptz AS at`,
			"into: body", `{"n":9007199254740993}`, `{"id":9007199254740993,"price":1.10,"nan":"NaN","b":true,"nil":null,"s":"<é>","j":{"a":1},"at":"2030-01-31T09:00:00.5Z"}`},
		{series, "into: body.row", "\uFEFF" + `{"z": 1.10, "n": 1}`, `{"z": 1.10, "n": 1,"row":{"n":1}}`},
		{series, "into: body\nrows: all", `{"n":2}`, `[{"n":1},{"n":2}]`},
		{series, "into: body\nrows: all", `{"n":0}`, `[]`},
		{series, "into: body.row\nno_row: pass", `{"n":0}`, `{"n":0,"row":null}`},
		{series, "into: meta.row", `{ "n": 1 }`, `{ "n": 1 }{"n":1}`},
	} {
		m := devices.NewMessage([]byte(c.body))
		result := f.open(c.statement, "params: [.n]", c.more).Process(t.Context(), m)
		if got := string(m.Body()) + m.Meta["row"].Data; result.Outcome != devices.Passed || got != c.want {
			t.Errorf("%q: got %+v and %s, want %s", c.more, result, got, c.want)
		}
	}
	for _, c := range []struct {
		more, body string
		outcome    devices.Outcome
		permanent  bool
		reason     string
	}{
		{"into: body", "0", devices.Failed, false, "no row"},
		{"no_row: filter", "0", devices.Filtered, false, "no row"},
		{"into: body", "2", devices.Failed, true, "more than one row"},
		{"into: body.row", "1", devices.Failed, true, "not a JSON object"},
		{"into: body\nrows: all\nmax_result: 1KB", "2000000000", devices.Failed, true, "larger than max_result, which is 1KB"},
	} {
		expectResult(t, f.open(series, "params: [.]", c.more).Process(t.Context(), devices.NewMessage([]byte(c.body))), c.outcome, c.permanent, c.reason)
	}
}

func TestBadDataFailsPermanently(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, note text, words tsquery); INSERT INTO t VALUES (1)`)
	p := f.open("INSERT INTO t VALUES ($1, $2, $3)", "params: [.id, .note, .words]")
	for body, reason := range map[string]string{
		`{"id":1}`: "Key (id)=(1) already exists", `{}`: "23502", `{"id":"x"}`: "22P02", `{"id":1.5}`: "22P02", `{"id":99999999999}`: "22003",
		`{"id":2,"note":"\u0000"}`: "22021", `{"id":2,"words":"a b"}`: "tsquery", `[]`: "the parameter $1: jq",
	} {
		expectResult(t, p.Process(t.Context(), devices.NewMessage([]byte(body))), devices.Failed, true, reason)
	}
}

func TestAFaultOfTheSetUpCancels(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int)")
	for text, reason := range map[string]string{
		settings(f.url, "INSERT INTO missing VALUES (1)"):                 `"missing" does not exist`,
		settings(f.url, "INSERT INTO t VALUES ('x')"):                     "22P02",
		settings(f.url, "SELECT FROM WHERE"):                              "syntax error",
		settings(f.url, "SELECT $$a$$, $1::int"):                          "params has 0",
		settings(f.url, "INSERT INTO t VALUES (1)", "into: body"):         "add RETURNING",
		settings(f.url, "SELECT 1 AS a, 2 AS a", "into: meta.row"):        `two columns named "a"`,
		settings(f.url+"&user=stranger", "SELECT 1", "password: hunter2"): "SQLSTATE 28",
	} {
		p := devicetest.Open(t, postgres.Kind(), text)
		result := p.Process(t.Context(), devices.NewMessage(nil))
		expectResult(t, result, devices.Cancelled, false, reason)
		if err := p.(devices.Prober).Probe(t.Context()); err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error()+result.Reason, "hunter2") {
			t.Errorf("the probe gave %v, want %q", err, reason)
		}
	}
	if err := f.open("INSERT INTO t VALUES (1)").(devices.Prober).Probe(t.Context()); err != nil {
		t.Error(err)
	}
	f.expect("SELECT count(*) FROM t", "0")
}

func TestALostConnectionCancelsAndIsReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	f := newFixture(t, "")
	proxy := enginetest.NewProxy(t, f.url)
	p := devicetest.Open(t, postgres.Kind(), settings(proxy.URL, "SELECT 1", "no_row: fail"))
	for range 2 {
		proxy.LoseNextReply()
		// The pool's own check of an idle connection may get the lost reply instead
		// of the device.
		for lost := proxy.Lost(); p.Process(t.Context(), devices.NewMessage(nil)).Outcome != devices.Cancelled; proxy.LoseNextReply() {
			if proxy.Lost() > lost+3 {
				t.Fatal("no cut connection cancelled its message")
			}
		}
		expectResult(t, p.Process(t.Context(), devices.NewMessage(nil)), devices.Passed, false, "")
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	const address = "postgres://app@127.0.0.1/shop"
	for text, want := range map[string]string{
		settings("mysql://127.0.0.1/shop", "SELECT 1"):                 "postgres://USER",
		settings("postgres://app:hun@ter2@127.0.0.1/shop", "SELECT 1"): "percent-encoded",
		settings("postgres://app:12/ter2@127.0.0.1/shop", "SELECT 1"):  "percent-encoded",
		settings(address+"?sslmode=on", "SELECT 1"):                    "verify-full",
		settings(address, "SELECT '{{ .id }}'"):                        "write $1 there",
		settings(address, "COMMIT"):                                    "must begin with",
		settings(address, "SELECT 1; SELECT 2"):                        "one statement",
		settings(address, "SELECT $2, '$3;' -- $4", "params: [.a]"):    "is 2, but params has 1",
		settings(address, "SELECT 1", "into: body.a.b"):                "body.NAME",
		settings(address, "SELECT 1", "rows: all"):                     "set into",
		settings(address, "SELECT 1", "into: body", "max_result: 0"):   "more than 0",
	} {
		if findings := devicetest.Refuse(t, postgres.Kind(), text, want); strings.Contains(findings, "ter2") {
			t.Errorf("the findings show the password: %s", findings)
		}
	}
}
