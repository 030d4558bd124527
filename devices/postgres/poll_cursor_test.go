package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/polltest"
)

const (
	eventsTable = "CREATE TABLE events (id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), note text)"
	byID        = "cursor: id\nquery: SELECT id FROM events WHERE id > $1 ORDER BY id LIMIT 3"
	byTime      = "cursor: at\nquery: SELECT id, at FROM events WHERE at > $1 ORDER BY at, id LIMIT 3"
)

func (f fixture) pollSettings(more string) string {
	return fmt.Sprintf("url: %q\nevery: 20ms\nsettle: 10ms\n%s", f.url, more)
}

func (f fixture) poll(more string) *polltest.Rig {
	f.Helper()
	return polltest.Start(f.T, postgres.PollKind(), f.pollSettings(more), polltest.Setup{})
}

// session returns another connection to the database.
func (f fixture) session() fixture { return connectTo(f.T, f.url) }

// idBodies returns the bodies of rows that have only these ids.
func idBodies(ids ...int) (bodies []string) {
	for _, id := range ids {
		bodies = append(bodies, fmt.Sprintf(`{"id":%d}`, id))
	}
	return bodies
}

// timeBodies returns the bodies of the rows with these ids, as byTime selects them.
func (f fixture) timeBodies(ids ...int) (bodies []string) {
	for _, id := range ids {
		var at time.Time
		if err := f.conn.QueryRow(f.Context(), "SELECT at FROM events WHERE id = $1", id).Scan(&at); err != nil {
			f.Fatal(err)
		}
		bodies = append(bodies, fmt.Sprintf(`{"id":%d,"at":"%s"}`, id, at.UTC().Format(time.RFC3339Nano)))
	}
	return bodies
}

func upTo(n int) (ids []int) {
	for id := 1; id <= n; id++ {
		ids = append(ids, id)
	}
	return ids
}

func TestPollContract(t *testing.T) {
	f := newFixture(t, eventsTable)
	feed := func() { f.exec("INSERT INTO events DEFAULT VALUES") }
	devicetest.CheckSource(t, postgres.PollKind(), f.pollSettings(byID), feed)
	devicetest.CheckSource(t, postgres.PollKind(), f.pollSettings(outboxOfEvents), feed)
}

func TestRowsArriveInOrderAndOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (note) SELECT 'a' FROM generate_series(1, 10)")
	r := f.poll(byID + "\nstart: 2")
	r.Want(idBodies(upTo(10)[2:]...)...)
	r.Restart("")
	f.exec("INSERT INTO events DEFAULT VALUES")
	r.Want(idBodies(upTo(11)[2:]...)...)
	if status := r.Status(); *status.Cursor != "11" {
		t.Errorf("the cursor is %s", *status.Cursor)
	}
}

func TestARowBecomesJSONWithItsExactValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t ("Nr" numeric PRIMARY KEY, price numeric, doc json, "a""b" text, paid bool, gone int);
		INSERT INTO t VALUES (9007199254740993.5, 1.50, '{"z": 12345678901234567890, "a": "<ü>"}', E'x\n"', true, NULL);
		CREATE VIEW v AS SELECT * FROM t`)
	r := f.poll(`cursor: nr` + "\n" + `query: SELECT * FROM v WHERE "Nr" > $1 ORDER BY "Nr"; -- all`)
	r.Want(`{"Nr":9007199254740993.5,"price":1.50,"doc":{"z": 12345678901234567890, "a": "<ü>"},"a\"b":"x\n\"","paid":true,"gone":null}`)
}

func TestEqualCursorValuesAreNotCutByTheLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable)
	total := 0
	for _, size := range []int{2, 2, 3, 1, 7, 3, 3, 1} {
		f.exec(fmt.Sprintf("INSERT INTO events (note) SELECT 'a' FROM generate_series(1, %d)", size))
		total += size
	}
	f.poll(byTime).Want(f.timeBodies(upTo(total)...)...)
}

func TestAGroupLargerThanOneCommitArrivesWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t AS SELECT n AS id, 7 AS batch FROM generate_series(1, 5100) n")
	settings := f.pollSettings("cursor: batch\nquery: SELECT id, batch FROM t WHERE batch > $1 ORDER BY batch, id")
	var want []string
	for _, id := range upTo(5100) {
		want = append(want, fmt.Sprintf(`{"id":%d,"batch":7}`, id))
	}
	polltest.Start(t, postgres.PollKind(), settings, polltest.Setup{Queue: "mode: batch"}).Want(want...)
}

func TestEqualRowsAndJoinedRowsAreAllDelivered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events VALUES (1), (2); CREATE TABLE plain AS VALUES (1), (1), (2)")
	f.poll("cursor: id\nquery: SELECT column1 AS id FROM plain WHERE column1 > $1 ORDER BY column1").Want(idBodies(1, 1, 2)...)
	f.poll("cursor: id\nquery: SELECT id FROM events JOIN plain ON column1 = id WHERE id > $1 ORDER BY id").Want(idBodies(1, 1, 2)...)
}

func TestAChangedRowIsANewMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events DEFAULT VALUES")
	r := f.poll(byTime)
	first := f.timeBodies(1)
	r.Want(first...)
	f.exec("UPDATE events SET at = now()")
	r.Want(append(first, f.timeBodies(1)...)...)
}

func TestARowFromTheFutureDoesNotMoveTheCursor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (at) VALUES (now()), ('2999-01-01'), ('infinity')")
	r := f.poll(byTime)
	r.Want(f.timeBodies(1)...)
	r.WantWaiting("its at is in the future: infinity")
	f.exec("INSERT INTO events DEFAULT VALUES")
	r.Want(f.timeBodies(1, 4)...)
}

func TestStartNowSkipsTheOldRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events DEFAULT VALUES")
	r := f.poll(byTime + "\nstart: now")
	r.Want()
	r.Stop()
	f.exec("INSERT INTO events DEFAULT VALUES")
	r.Restart("")
	r.Want(f.timeBodies(2)...)
}

func TestStartNowDoesNotWaitForTheFirstCronTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events DEFAULT VALUES")
	r := polltest.Start(t, postgres.PollKind(), fmt.Sprintf("url: %q\ncron: 0 0 29 2 *\nstart: now\n%s", f.url, byTime), polltest.Setup{})
	r.Await("a cursor", func(s inspect.PollStatus) bool { return *s.Cursor != "" })
	f.exec("INSERT INTO events DEFAULT VALUES")
	r.AwaitPoll()
	r.Want(f.timeBodies(2)...)
}

func TestATimestampWithoutAZoneIsACursor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t AS VALUES (timestamp '2020-01-01 09:00'), ('2020-01-01 10:00:00.5');
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = German', current_database()); END $$`)
	r := f.poll("cursor: at\ncursor_zone: UTC\nstart: 2020-01-01 09:30\nquery: SELECT column1 AS at FROM t WHERE column1 > $1 ORDER BY 1")
	r.Want(`{"at":"2020-01-01 10:00:00.5"}`)
}

func TestQueriesThatTheServerShowsToBeWrong(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+`; INSERT INTO events (note) VALUES ('b'), ('a');
		CREATE TABLE cached (id bigint GENERATED ALWAYS AS IDENTITY (CACHE 20))`)
	for query, want := range map[string]string{
		"SELECT * FROM missing WHERE id > $1 ORDER BY id":                       `"missing" does not exist`,
		"SELECT note FROM events WHERE id > $1 ORDER BY id":                     "cursor is id, but the query gives no such column",
		"SELECT id, note, note FROM events WHERE id > $1 ORDER BY id":           `two columns named "note"`,
		"SELECT note AS id FROM events WHERE note > $1 ORDER BY id":             "must be a number or a timestamp",
		"SELECT nullif(id, 2) AS id FROM events WHERE id > $1 ORDER BY id":      "cursor id is null",
		"SELECT note, id FROM events WHERE id > $1 ORDER BY 1":                  "end it with ORDER BY id",
		"SELECT id FROM events WHERE id > $1 OR note = 'a' ORDER BY id":         "which is not after 2",
		"SELECT id FROM cached WHERE id > $1 ORDER BY id":                       "CACHE above 1",
		"SELECT id FROM events, pg_sleep(30) WHERE id > $1 ORDER BY id LIMIT 1": "did not answer within 3s",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			connectTo(t, f.url).poll(fmt.Sprintf("cursor: id\ntimeout: 3s\nquery: %q", query)).WantError(want)
		})
	}
}

func TestTheSourceRecoversFromAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "SELECT")
	r := f.poll(byID)
	r.WantError("does not exist")
	f.exec(eventsTable + "; INSERT INTO events DEFAULT VALUES")
	r.Want(idBodies(1)...)
	f.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid();
		INSERT INTO events DEFAULT VALUES`)
	r.Want(idBodies(1, 2)...)
	r.Await("a past error", func(s inspect.PollStatus) bool { return s.FailingSince.IsZero() && s.LastError != "" })
}

func TestARowThatIsTooLargeFailsAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (note) VALUES ('a'), (repeat('x', 2000)), (repeat('x', 3000000)), ('b')")
	settings := f.pollSettings("cursor: id\nquery: SELECT id, note FROM events WHERE id > $1 ORDER BY id")
	r := polltest.Start(t, postgres.PollKind(), settings, polltest.Setup{Options: engine.Options{MaxBody: devices.KB}})
	r.Want(`{"id":1,"note":"a"}`, `{"id":4,"note":"b"}`)
	r.WantErrored("the row is larger than 1KB", "the row is larger than 1KB")
}

func TestARowThatASynchronousQueueRefusesIsErrored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (note) VALUES ('a'), ('poison'), ('b')")
	settings := f.pollSettings("cursor: id\nquery: SELECT id, note FROM events WHERE id > $1 ORDER BY id")
	r := polltest.Start(t, postgres.PollKind(), settings, polltest.Setup{Queue: `mode: synchronous, order_by: '"all"'`})
	r.Want(`{"id":1,"note":"a"}`, `{"id":3,"note":"b"}`)
	r.WantErrored("it failed in the synchronous queue")
}

func TestAnOperatorResetsTheCursor(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (id) VALUES (2), (3)")
	r := f.poll(byID)
	r.Want(idBodies(2, 3)...)

	f.exec("INSERT INTO events (id) VALUES (1)")
	r.Reset(devices.CursorReset{})
	r.Want(idBodies(2, 3, 1)...)
	r.Reset(devices.CursorReset{Cursor: "2", Again: true})
	r.Want(idBodies(2, 3, 1, 3)...)
	r.Reset(devices.CursorReset{Cursor: "5"})
	f.exec("INSERT INTO events (id) VALUES (5), (6)")
	r.Want(idBodies(2, 3, 1, 3, 6)...)

	_, _, err := r.ResetCursor(t.Context(), polltest.Channel, "test", devices.CursorReset{Cursor: "1; DROP TABLE events"})
	if err == nil || !strings.Contains(err.Error(), "write a number") {
		t.Errorf("a bad cursor gave %v", err)
	}
	r.Reset(devices.CursorReset{Cursor: "2020-01-01"})
	r.WantError("does not fit the column id")
}

func TestACursorIsNotUsedForAnotherTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events VALUES (1), (2); CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
	r := f.poll(byID)
	r.Want(idBodies(1, 2)...)
	r.Restart(f.pollSettings("cursor: id\nquery: SELECT id, note FROM events WHERE id > $1 AND note IS NULL ORDER BY id"))
	r.Want(idBodies(1, 2)...)

	r.Restart(f.pollSettings(strings.Replace(byID, "events", "other", 1)))
	r.WantError("public.events.id, but now reads")
	r.Reset(devices.CursorReset{})
	r.Want(idBodies(1, 2, 1)...)
}

func TestATimestampIsComparedWithTheTimeInItsOwnZone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, at timestamp DEFAULT (now() AT TIME ZONE 'UTC'));
		INSERT INTO t VALUES (1, '2020-01-01'), (2, now() AT TIME ZONE 'UTC' + interval '3h');
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = %L', current_database(), 'Asia/Tokyo'); END $$`)
	const settings = "cursor: at\nstart: now\nquery: SELECT id, at FROM t WHERE at > $1 ORDER BY at"
	r := f.poll(settings)
	r.WantError("may be in UTC or in the database's zone Asia/Tokyo: set cursor_zone")
	r.Restart(f.pollSettings(settings + "\ncursor_zone: UTC"))
	r.WantWaiting("in the future")
	f.exec("INSERT INTO t VALUES (3)")
	r.Want(`{"id":3,"at":"` + f.text("SELECT at FROM t WHERE id = 3") + `"}`)
}

func TestARowThatIsNotTextFailsAloneInADatabaseWithoutAnEncoding(t *testing.T) {
	t.Parallel()
	owner := newFixture(t, "SELECT")
	database := owner.text("SELECT current_database()")
	owner.exec("CREATE DATABASE raw_" + database + " TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
	f := connectTo(t, strings.Replace(owner.url, database, "raw_"+database, 1))
	f.exec(eventsTable + `; INSERT INTO events (note) VALUES (E'M\xfcller'), ('')`)
	const settings = "cursor: id\nquery: SELECT id, note FROM events WHERE id > $1 ORDER BY id"
	r := f.poll(settings)
	r.Want(`{"id":2,"note":""}`)
	r.WantErrored("the column note is not valid UTF-8")
	f.poll(settings+"\ncharset: ISO-8859-1").Want(`{"id":1,"note":"Müller"}`, `{"id":2,"note":""}`)
}

func TestRowsWithANullCursorArePointedOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE events (id int PRIMARY KEY, at timestamptz); CREATE INDEX ON events (at);
		INSERT INTO events VALUES (1, NULL), (2, now())`)
	r := f.asReader().poll(byTime)
	r.Want(f.timeBodies(2)...)
	r.WantWaiting("rows whose cursor at is null")
}
