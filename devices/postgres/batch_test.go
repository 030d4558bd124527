package postgres_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const (
	// The sequence counts every run of the statement, including those that are
	// rolled back.
	ledger  = "CREATE TABLE t (run serial, n int UNIQUE %s); "
	insert  = "INSERT INTO t (n) VALUES ($1)"
	written = "SELECT string_agg(n::text, ' ' ORDER BY run) FROM t"
)

var timings = []string{"NOT DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"}

func TestAGoodBatchIsOneCommit(t *testing.T) {
	f := newFixture(t, fmt.Sprintf(ledger, ""))
	if got := outcomes(f.open(insert, "params: [.]").ProcessBatch(t.Context(), keyed("a:1", "a:2", "b:3", ":4"))); got != "pass pass pass pass" {
		t.Error(got)
	}
	f.expect(written, "1 2 3 4")
	f.expect("SELECT count(DISTINCT xmin::text) FROM t", "1")
}

func TestABadRowFailsAloneAndStopsItsKey(t *testing.T) {
	for _, timing := range timings {
		f := newFixture(t, fmt.Sprintf(ledger, timing))
		results := f.open(insert, "params: [. + 0]").ProcessBatch(t.Context(), keyed("a:1", "b:2", "a:2", "b:3", "a:4", ":1", ":5", "c:6", "c:x", "c:7", "b:8"))
		if got := outcomes(results); got != "pass pass fail pass cancel fail pass pass fail cancel pass" {
			t.Errorf("%s: %s", timing, got)
		}
		f.expect(written, "1 2 3 5 6 8")
	}
}

func TestAnAnswerThatFailsItsMessageIsRolledBack(t *testing.T) {
	f := newFixture(t, fmt.Sprintf(ledger, ""))
	p := f.open("INSERT INTO t (n) SELECT jsonb_array_elements($1)::int RETURNING n", "params: [.]", "into: body")
	messages := keyed("a:[1]", "b:[2,3]", "b:[4]", "c:[]", "c:[5]", "a:[6]")
	if got := outcomes(p.ProcessBatch(t.Context(), messages)); got != "pass fail cancel fail cancel pass" || string(messages[5].Body()) != `{"n":6}` {
		t.Errorf("got %s and %s", got, messages[5].Body())
	}
	f.expect(written, "1 6")
}

func TestConflictsAreTriedAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	f := newFixture(t, fmt.Sprintf(ledger, "")+`CREATE SEQUENCE tries;
		CREATE PROCEDURE put(n int, code text, clashes int) LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') <= clashes THEN RAISE 'clash' USING ERRCODE = code; END IF;
			INSERT INTO t (n) VALUES (n);
		END $$`)
	p := f.open("CALL put($1, $2, $3)", "params: ['.[0]', '.[1]', '.[2]']", "no_row: fail")
	for i, code := range []string{"40001", "40P01"} {
		f.exec("ALTER SEQUENCE tries RESTART")
		if got := outcomes(p.ProcessBatch(t.Context(), keyed(fmt.Sprintf(`a:[1%d,%q,3]`, i, code), fmt.Sprintf(`a:[2%d,%q,0]`, i, code)))); got != "pass pass" {
			t.Errorf("%s: %s", code, got)
		}
	}
	expectResult(t, p.Process(t.Context(), devices.NewMessage([]byte(`[3,"40001",1000]`))), devices.Cancelled, false, "clash")
	f.expect(written, "10 20 11 21")
}

// All messages have one key, so after each failure the engine passes the rest
// to the device again.
func TestAChannelWaitsForItsTableAndThenDoesLinearWork(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	const count = 120
	f := newFixture(t, "")
	node := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{postgres.Kind()}, Env: map[string]string{"URL": f.url}, Channels: []string{`
name: ledger
devices:
  - {name: store, type: queue, mode: batch, batch: {max_count: 200}}
  - {name: write, type: postgres, url: "${URL}", statement: "` + insert + `", params: [.]}`}})
	q := node.MustQueue(t, "ledger", "store")
	var want []string
	for n := range count {
		if n%4 == 3 {
			n = 0
		} else {
			want = append(want, strconv.Itoa(n))
		}
		enginetest.Enqueue(t, q, "key", strconv.Itoa(n))
	}
	enginetest.Eventually(t, func() error {
		if status, err := q.Status(t.Context()); err != nil || !strings.Contains(status.WaitingReason, `"t" does not exist`) {
			return fmt.Errorf("the status is %+v, with the error %w", status, err)
		}
		return nil
	})
	f.exec(fmt.Sprintf(ledger, timings[1]))
	enginetest.AwaitCounts(t, q, record.Counts{Processed: count * 3 / 4, Errored: count / 4})
	f.expect(written, strings.Join(want, " "))
	if runs, _ := strconv.Atoi(f.text("SELECT last_value FROM t_run_seq")); runs > 3*count {
		t.Errorf("the statement ran %d times for %d messages", runs, count)
	}
}
