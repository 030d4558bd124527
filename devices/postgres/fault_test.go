package postgres_test

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// checked raises an internal error for a negative value, as PostGIS does for a bad geometry.
const (
	checked = `CREATE FUNCTION checked(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
		IF n < 0 THEN RAISE 'parse error' USING ERRCODE = 'XX000'; END IF;
		RETURN n;
	END $$; `
	insertChecked = "INSERT INTO t (n) VALUES (checked($1))"
)

// kinds names the kind of each result.
func kinds(results ...devices.Result) string {
	var words []string
	for _, r := range results {
		word := strings.ReplaceAll(devicetest.Sort(r), ", ", "-")
		if r.Postponed {
			word = "postponed"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func expectKinds(t *testing.T, want string, results ...devices.Result) {
	t.Helper()
	if got := kinds(results...); got != want {
		t.Errorf("got %s, want %s: %+v", got, want, results)
	}
}

func number(n int) *devices.Message { return devices.NewMessage([]byte(strconv.Itoa(n))) }

func TestEachFaultHasItsKind(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a statement's time-out")
	}
	t.Parallel()
	f := newFixture(t, checked+`
		CREATE TABLE t (n int CHECK (n > 0));
		CREATE TABLE parted (n int) PARTITION BY RANGE (n);
		CREATE TABLE grown (n int, added text NOT NULL);
		CREATE FUNCTION run(code text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE code; END';
		CREATE FUNCTION throw(code text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = code; END $$`)
	for _, c := range []struct{ statement, body, options, want string }{
		{"SELECT checked($1)", "-1", "", "doubtful"},
		{"INSERT INTO parted VALUES ($1)", "1", "", "doubtful"},
		{"INSERT INTO grown (n) VALUES ($1)", "1", "", "doubtful"},
		{"INSERT INTO grown (n) SELECT $1::int AS n_added", "1", "", "doubtful"}, // the column is not named by a longer name
		{"SELECT $1::regclass", `"absent"`, "", "doubtful"},
		{"SELECT run($1)", `"SELECT absent()"`, "", "doubtful"},
		{"SELECT run($1)", `"SELECT absent FROM t"`, "", "doubtful"},
		{"SELECT run($1)", `"SELEKT"`, "", "doubtful"},
		{"SELECT pg_sleep($1)", "60", "&statement_timeout=500", "doubtful-transient"},
		{"INSERT INTO t VALUES ($1)", "0", "", "refusal"},
		{"INSERT INTO grown (added) VALUES ($1)", "null", "", "refusal"},
		{"SELECT throw($1)", `"P0001"`, "", "refusal"},
		{"SELECT throw($1)", `"ZZ001"`, "", "refusal"},
		{"SELECT throw($1)", `"53100"`, "", "outage"},
		{"SELECT absent($1::int)", "1", "", "outage"},
		{"INSERT INTO t (absent) VALUES ($1)", "1", "", "outage"},
		{"INSERT INTO t VALUES ($1)", "1", "&role=pg_monitor", "outage"},
		{"INSERT INTO t VALUES ($1)", "1", "&default_transaction_read_only=on", "outage"},
		{"SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep($1)", "60", "", "outage"},
	} {
		p := devicetest.Open(t, postgres.Kind(), settings(f.url+c.options, c.statement, "params: [.]"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		result := p.Process(ctx, devices.NewMessage([]byte(c.body)))
		cancel()
		if got := kinds(result); got != c.want {
			t.Errorf("%s with %s%s is %s, want %s: %s", c.statement, c.body, c.options, got, c.want, result.Reason)
		}
	}
}

func TestTheServerEndsASlowStatementBeforeTheTimeOut(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for a statement's time-out")
	}
	t.Parallel()
	p := newFixture(t, "").open("SELECT pg_sleep($1)", "params: [.]")
	expectKinds(t, "pass", p.Process(t.Context(), number(0))) // it now has a connection
	// This context reports a deadline but never expires, so a slow machine cannot
	// interrupt the call.
	ctx := fakeDeadline{t.Context(), time.Now().Add(time.Second)}
	results := p.ProcessBatch(ctx, keyed("a:60"))
	expectKinds(t, "doubtful-transient", results...)
	if !strings.Contains(results[0].Reason, "57014") {
		t.Errorf("got %+v", results[0])
	}
}

type fakeDeadline struct {
	context.Context
	at time.Time
}

func (c fakeDeadline) Deadline() (time.Time, bool) { return c.at, true }

func TestADoubtfulFailureInABatchKeepsTheOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, checked+fmt.Sprintf(ledger, ""))
	p := f.open(insertChecked, "params: [.]")
	expectKinds(t, "pass doubtful pass outage pass", p.ProcessBatch(t.Context(), keyed("a:1", "a:-1", "b:2", "a:3", "b:4"))...)
	expectKinds(t, "pass doubtful postponed", p.ProcessBatch(t.Context(), keyed(":5", ":-1", ":6"))...)
	f.expect(written, "1 2 4 5")
}

func TestABatchThatFailsThroughoutStopsEarly(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (run serial, n int) PARTITION BY RANGE (n)")
	var entries []string
	for n := range 500 {
		entries = append(entries, fmt.Sprintf("%d:%d", n, n))
	}
	results := f.open(insert, "params: [.]").ProcessBatch(t.Context(), keyed(entries...))
	expectKinds(t, strings.TrimSpace(strings.Repeat("doubtful ", 32)+strings.Repeat("postponed ", 468)), results...)
	f.expect("SELECT last_value FROM t_run_seq", "33")
}

func TestALostCommitIsUnanswered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (n int)")
	proxy := enginetest.NewProxy(t, f.url)
	open := func(statement string, more ...string) devices.KeyKeeper {
		return devicetest.Open(t, postgres.Kind(), settings(proxy.URL, statement, more...)).(devices.KeyKeeper)
	}
	proxy.CutRequest("COMMIT", true)
	expectKinds(t, "unanswered", open(insert, "params: [.]").Process(t.Context(), number(1)))
	proxy.CutRequest("COMMIT", true)
	expectKinds(t, "outage-unanswered outage-unanswered", open(insert, "params: [.]").ProcessBatch(t.Context(), keyed("a:2", "b:3"))...)
	f.expect("SELECT count(*) FROM t", "3")

	// Here the commit waits for the result, and so was never sent.
	proxy.CutRequest("RETURNING", false)
	expectKinds(t, "outage", open(insert+" RETURNING n", "params: [.]", "into: body").Process(t.Context(), number(4)))
	proxy.CutRequest("COMMIT", true)
	expectKinds(t, "outage", open("SELECT 1 AS n", "into: body").Process(t.Context(), number(5)))
}

// A memoryJournal has one entry.
type memoryJournal struct{ entry devices.Entry }

func (j *memoryJournal) Read(context.Context, []*devices.Message) ([]devices.Entry, error) {
	return []devices.Entry{j.entry}, nil
}

func (j *memoryJournal) Write(_ context.Context, _ []*devices.Message, entries []devices.Entry) error {
	j.entry = entries[0]
	return nil
}

func TestTheJournalResolvesALostCommitWithinTheCall(t *testing.T) {
	t.Parallel()
	f, env := newFixture(t, outbox), devicetest.Env(t)
	env.Journal = new(memoryJournal)
	proxy := enginetest.NewProxy(t, f.url)
	p := openWith(t, env, settings(proxy.URL, "SELECT * FROM pop()", "into: body"))
	proxy.CutRequest("COMMIT", true)
	m := number(0)
	if result := p.Process(t.Context(), m); result != devices.Pass() || string(m.Body()) != `{"n":1}` || proxy.Lost() != 1 {
		t.Errorf("got %+v and %s, with %d commits cut", result, m.Body(), proxy.Lost())
	}
	f.expect("SELECT count(*) FROM outbox", "5")
}

func TestOnlyALookupIsReadOnly(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	f := newFixture(t, outbox+"; CREATE SEQUENCE ids")
	for _, c := range []struct {
		statement, more string
		want            bool
	}{
		{"SELECT min(n) FROM outbox", "into: body", true},
		{"SELECT n FROM outbox WHERE false", "into: body", true},
		{"SELECT n FROM outbox WHERE false", "no_row: filter", true},
		{"SELECT * FROM pop()", "into: body", false},
		{"SELECT nextval('ids')", "into: body", false},
		{"SELECT pg_notify('c', 'x')", "into: body", false},
		{"UPDATE outbox SET sent = true WHERE false", "no_row: filter", false},
		{"INSERT INTO outbox VALUES (6) RETURNING n", "into: body", false},
	} {
		if result := f.open(c.statement, c.more).Process(t.Context(), number(0)); result.ReadOnly != c.want {
			t.Errorf("%s with %s: got %+v", c.statement, c.more, result)
		}
	}
}

// makeReadOnly makes the database's new sessions read-only, until reset is called.
func (f fixture) makeReadOnly() (reset func()) {
	alter := "ALTER DATABASE " + f.text("current_database()")
	f.exec(alter + " SET default_transaction_read_only = on")
	return func() { f.exec(alter + " RESET default_transaction_read_only") }
}

func TestAReadOnlySessionIsReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (n int)")
	reset := f.makeReadOnly()
	defer reset()
	p := f.open(insert, "params: [.]")
	expectResult(t, p.Process(t.Context(), number(1)), devices.Cancelled, false, "25006")
	reset()
	expectKinds(t, "pass", p.Process(t.Context(), number(1)))
}

func TestWritesFollowAFailoverAmongTheHostsOfAURL(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a second PostgreSQL server")
	}
	t.Parallel()
	const schema = "CREATE TABLE t (n int); CREATE FUNCTION put(int) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES ($1)'"
	first := newFixture(t, schema)
	name, other := first.text("current_database()"), pgtest.StartDedicated(t)
	connectTo(t, other.URL).exec("CREATE DATABASE " + name)
	second := connectTo(t, other.URL+"&dbname="+name)
	second.exec(schema)
	both, _ := url.Parse(enginetest.NewProxy(t, first.url).URL)
	next, _ := url.Parse(enginetest.NewProxy(t, second.url).URL)
	both.Host += "," + next.Host
	open := func(statement string) devices.Processor {
		return devicetest.Open(t, postgres.Kind(), settings(both.String(), statement, "params: [.]"))
	}

	hidden := open("SELECT put($1)")
	expectKinds(t, "pass", hidden.Process(t.Context(), number(1)))
	defer first.makeReadOnly()()
	first.exec("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
	enginetest.Eventually(t, func() error {
		if result := hidden.Process(t.Context(), number(2)); result != devices.Pass() {
			return fmt.Errorf("the result is %+v", result)
		}
		return nil
	})
	expectKinds(t, "pass", open(insert).Process(t.Context(), number(3)))
	expectKinds(t, "pass", open("SELECT $1::int").Process(t.Context(), number(4)))
	first.expect("SELECT array_agg(n) FROM t", "{1}")
	second.expect("SELECT array_agg(n) FROM t", "{2,3}")

	defer second.makeReadOnly()()
	expectResult(t, open(insert).Process(t.Context(), number(5)), devices.Cancelled, false, "each server in the url is read-only")
}

func TestAMissingRootCertificateIsNamed(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "absent.pem")
	address := "postgres://app:hunter2@127.0.0.1/shop?sslmode=verify-full&sslrootcert=" + url.QueryEscape(file)
	_, err := postgres.Kind().Open(devicetest.Config(t, postgres.Kind(), settings(address, "SELECT 1")), devicetest.Env(t))
	if text := fmt.Sprint(err); !strings.Contains(text, file) || !strings.Contains(text, "no such file") || strings.Contains(text, "hunter2") {
		t.Errorf("the error is %s", text)
	}
}

func startLedger(t *testing.T, f fixture, mode, key string, values ...int) (*enginetest.Node, string) {
	t.Helper()
	p := startPipeline(t, f.url, "mode: "+mode, fmt.Sprintf("params: [.], statement: %q", insertChecked))
	var messages []*devices.Message
	var good []string
	for i, n := range values {
		messages = append(messages, enginetest.Message(strconv.Itoa(i), key, strconv.Itoa(n)))
		if n >= 0 {
			good = append(good, strconv.Itoa(n))
		}
	}
	p.tap.Emit(t.Context(), messages...)
	return p.Node, strings.Join(good, " ")
}

var orderedQueues = []struct{ mode, key string }{{"regular", "key"}, {"batch", "key"}, {"batch", ""}}

func TestOneBadValueIsErroredAndTheOthersArriveInOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	for _, c := range orderedQueues {
		t.Run(c.mode+" "+c.key, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, checked+fmt.Sprintf(ledger, ""))
			node, want := startLedger(t, f, c.mode, c.key, 1, 2, -1, 3, 4, 5)
			enginetest.AwaitCounts(t, node.MustQueue(t, "c", "q"), record.Counts{Processed: 5, Errored: 1})
			f.expect(written, want)
		})
	}
}

func TestAMissingPartitionErrorsNoMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	for _, c := range orderedQueues {
		t.Run(c.mode+" "+c.key, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, checked+"CREATE TABLE t (run serial, n int) PARTITION BY RANGE (n)")
			node, want := startLedger(t, f, c.mode, c.key, 1, 2, 3, 4, 5)
			// After four runs the first message has failed, then a probe, and then
			// the first message again.
			enginetest.Eventually(t, func() error {
				if runs, _ := strconv.Atoi(f.text("SELECT last_value FROM t_run_seq")); runs < 4 {
					return fmt.Errorf("the statement has run %d times", runs)
				}
				return nil
			})
			// Stop first. If the outage ended between a failure and its probe, that
			// message would be errored.
			node.Stop()
			f.exec("CREATE TABLE rest PARTITION OF t DEFAULT")
			q := enginetest.Start(t, node.Setup).MustQueue(t, "c", "q")
			enginetest.AwaitCounts(t, q, record.Counts{Processed: 5})
			f.expect(written, want)
		})
	}
}

func TestATimeOutAfterALongWaitForAConnectionIsAnOutage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	p := newFixture(t, "").open("SELECT pg_sleep($1)", "params: [.]")
	// The wait for a connection takes all of the time.
	expectKinds(t, "outage", p.Process(fakeDeadline{t.Context(), time.Now()}, number(60)))
}
