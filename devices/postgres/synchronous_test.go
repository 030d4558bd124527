package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const (
	changesRows       = "deletes or updates rows"
	changingFunctions = outbox + `;
		CREATE TABLE audit (n int PRIMARY KEY, seen int DEFAULT 1);
		CREATE FUNCTION pop_all(int) RETURNS jsonb LANGUAGE sql AS 'WITH d AS (DELETE FROM outbox RETURNING n) SELECT jsonb_agg(n) FROM d';
		CREATE FUNCTION claim(int) RETURNS int LANGUAGE sql AS 'UPDATE outbox SET sent = true WHERE n = $1 RETURNING n';
		CREATE FUNCTION drain(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN TRUNCATE outbox; RETURN 6; END'`
	unsent = "SELECT count(*) FROM outbox WHERE NOT sent"
)

func TestASynchronousQueueRefusesDeletesAndUpdatesAtLoad(t *testing.T) {
	t.Parallel()
	for settings, refused := range map[string]bool{
		`into: body, params: [.], statement: "DELETE FROM t WHERE n = $1 RETURNING n"`:                                    true,
		`into: body, statement: "WITH d AS (delete from t RETURNING n), a AS (INSERT INTO a VALUES (1)) SELECT * FROM d"`: true,
		`into: body, params: [.], statement: "UPDATE t SET sent = true WHERE n = $1 AND NOT sent RETURNING n"`:            true,
		`into: body, params: [.], statement: "WITH u AS (UPDATE t SET n = $1 RETURNING n) SELECT jsonb_agg(n) FROM u"`:    true,
		`into: body, statement: "INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET sent = true RETURNING n"`:         false,
		`into: body, statement: "SELECT 'delete from' FROM t FOR UPDATE"`:                                                 false,
		`statement: "DELETE FROM t"`: false,
	} {
		_, findings := config.Loader{Kinds: []devices.Kind{postgres.Kind()}}.Parse("c.yaml", []byte(`
name: c
devices:
  - {name: q, type: queue, mode: synchronous}
  - {name: db, type: postgres, url: "postgres://app@127.0.0.1/shop", `+settings+`}`))
		if refused != (findings != nil) || refused && !strings.Contains(fmt.Sprint(findings), changesRows) {
			t.Errorf("%s: got the findings %v", settings, findings)
		}
	}
}

// openSynchronous opens a device as in a synchronous queue, with the body as its parameter.
func (f fixture) openSynchronous(statement string) devices.Processor {
	f.Helper()
	env := devicetest.Env(f)
	env.Synchronous = true
	return openWith(f.T, env, settings(f.url, statement, "params: [.]", "into: body"))
}

func TestASynchronousQueueRollsBackAFunctionThatChangesRows(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	f := newFixture(t, changingFunctions)
	for _, statement := range []string{
		"SELECT pop_all($1)",
		"SELECT claim($1)",
		"SELECT drain($1)",
		"WITH a AS (INSERT INTO audit VALUES (1)) SELECT claim($1)",
		"INSERT INTO audit VALUES (1) RETURNING pop_all($1)",
	} {
		result := f.openSynchronous(statement).Process(t.Context(), devices.NewMessage([]byte("1")))
		expectResult(t, result, devices.Failed, true, changesRows)
		f.expect(unsent, "6")
	}

	p := startPipeline(t, f.url, "mode: synchronous", `into: body, params: [.], statement: "SELECT pop_all($1)"`)
	if err := p.tap.Emit(t.Context(), enginetest.Message("a", "", "1"))[0].Err; err == nil || !strings.Contains(err.Error(), changesRows) {
		t.Errorf("the caller got %v", err)
	}
	f.expect(unsent, "6")
}

func TestAnUpsertAnswersASynchronousCaller(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	const upsert = "INSERT INTO audit VALUES ($1) ON CONFLICT (n) DO UPDATE SET seen = audit.seen + 1 RETURNING seen"
	f := newFixture(t, changingFunctions)
	for i, statement := range []string{upsert, upsert, "WITH u AS (" + upsert + ") SELECT * FROM u"} {
		m := devices.NewMessage([]byte("1"))
		result := f.openSynchronous(statement).Process(t.Context(), m)
		if want := fmt.Sprintf(`{"seen":%d}`, i+1); result != devices.Pass() || string(m.Body()) != want {
			t.Errorf("%s: got %+v and %s, want %s", statement, result, m.Body(), want)
		}
	}
}

func TestASynchronousQueueCommitsNoWriteThatTheServerDoesNotCount(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	f := newFixture(t, changingFunctions)
	f.exec("ALTER DATABASE " + f.text("SELECT quote_ident(current_database())") + " SET track_counts = off")
	result := f.openSynchronous("SELECT pop_all($1)").Process(t.Context(), devices.NewMessage([]byte("1")))
	expectResult(t, result, devices.Cancelled, false, "track_counts")
	f.expect(unsent, "6")

	result = f.openSynchronous("SELECT n FROM outbox WHERE n = $1").Process(t.Context(), devices.NewMessage([]byte("1")))
	if result.Outcome != devices.Passed {
		t.Errorf("a lookup gave %+v", result)
	}
}
