package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/polltest"
)

const (
	outboxOfEvents = "id: id\nquery: SELECT id FROM events ORDER BY id LIMIT 3\nafter_store: DELETE FROM events WHERE id = ANY($1)"
	unsentEvents   = "id: id\nquery: SELECT id FROM events WHERE note IS NULL ORDER BY id FOR UPDATE SKIP LOCKED\n"
)

func TestAnOutboxIsEmptiedInOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events SELECT generate_series(1, 10)")
	r := f.poll(outboxOfEvents)
	r.Want(idBodies(upTo(10)...)...)
	f.expect("SELECT count(*) FROM events", "0")
	if r.Status().Cursor != nil {
		t.Error("an outbox shows a cursor")
	}
}

func TestARowThatIsPutBackIsANewMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events VALUES (1)")
	r := f.poll(unsentEvents + "after_store: UPDATE events SET note = 'sent' WHERE id = ANY($1)")
	r.Want(idBodies(1)...)
	f.exec("UPDATE events SET note = NULL")
	r.Want(idBodies(1, 1)...)
}

func TestAFailingAfterStoreRepeatsNothing(t *testing.T) {
	t.Parallel()
	for want, statement := range map[string]string{
		"still gives rows":                  "UPDATE events SET at = now() WHERE id = ANY($1)",
		`after_store: relation "nowhere" d`: "DELETE FROM nowhere WHERE id = ANY($1)",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, eventsTable+"; INSERT INTO events VALUES (2), (3), (4)")
			r := f.poll(unsentEvents + "after_store: " + statement)
			r.WantError(want)
			r.Want(idBodies(2, 3, 4)...)
			// The new row pushes a stored one out of the first page.
			r.Stop()
			f.exec("INSERT INTO events VALUES (1)")
			r.Restart(f.pollSettings(outboxOfEvents))
			r.Want(idBodies(2, 3, 4, 1)...)
			f.expect("SELECT count(*) FROM events", "0")
		})
	}
}

func TestARowThatChangesWhileItIsStoredIsNotLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+"; INSERT INTO events (note) VALUES ('old')")
	writer := f.session()
	var bodies []string
	settings := f.pollSettings(strings.Replace(outboxOfEvents, "SELECT id", "SELECT id, note", 1))
	stop := devicetest.Run(t, postgres.PollKind(), settings, func(_ context.Context, messages ...*devices.Message) []devices.Verdict {
		if len(bodies) == 0 {
			writer.exec("UPDATE events SET note = 'new'")
		}
		bodies = append(bodies, string(messages[0].Body()))
		return make([]devices.Verdict, len(messages))
	})
	enginetest.Eventually(t, func() error {
		if left := f.text("SELECT count(*) FROM events"); left != "0" {
			return fmt.Errorf("%s rows are left", left)
		}
		return nil
	})
	stop()
	if want := []string{`{"id":1,"note":"old"}`, `{"id":1,"note":"new"}`}; !slices.Equal(bodies, want) {
		t.Errorf("got %v, want %v", bodies, want)
	}
}

func TestAnOutboxKeepsTheRowsThatItCannotStore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (n serial, id text, note text);
		INSERT INTO t (id, note) VALUES ('a"\,{}', ''), (NULL, ''), ('large', repeat('x', 3000000)), ('NULL', ''), ('z', '')`)
	settings := f.pollSettings("id: id\nquery: SELECT id, note FROM t ORDER BY n LIMIT 3\nafter_store: DELETE FROM t WHERE id = ANY($1)")
	r := polltest.Start(t, postgres.PollKind(), settings, polltest.Setup{Options: engine.Options{MaxBody: devices.KB}})
	r.Want(`{"id":"a\"\\,{}","note":""}`, `{"id":"NULL","note":""}`, `{"id":"z","note":""}`)
	r.WantErrored("has no id", "larger than 1KB")
	r.WantWaiting("A row stays in the outbox")
	f.expect("SELECT array_agg(n ORDER BY n) FROM t", "{2,3}")
}

func TestAnOutboxRefusesIDsThatRepeat(t *testing.T) {
	t.Parallel()
	f := newFixture(t, keylessTable+"; INSERT INTO events VALUES (1), (1)")
	f.poll(outboxOfEvents).WantError("id must be unique")
	f.expect("SELECT count(*) FROM events", "2")
}

func TestAnOutboxNeverRemovesARowThatItHasNotRead(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"on a later page":   "query: SELECT id FROM t ORDER BY tenant, id LIMIT 2\nafter_store: WITH d AS (DELETE FROM t WHERE id = ANY($1)) SELECT",
		"outside the query": "query: SELECT id FROM t WHERE tenant = 1 ORDER BY id\nafter_store: DELETE FROM t WHERE id = ANY($1)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "CREATE TABLE t (tenant int, id int); INSERT INTO t VALUES (1, 1), (1, 2), (2, 1)")
			r := f.poll("id: id\n" + settings)
			r.WantError("2 values of the column id name 3 rows")
			r.Want(idBodies(1, 2)...)
			f.expect("SELECT count(*) FROM t", "3")
		})
	}
}

func TestARowThatCannotBeRemovedStopsNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, eventsTable+`; INSERT INTO events SELECT generate_series(1, 8);
		CREATE TABLE notes (event bigint REFERENCES events); INSERT INTO notes VALUES (2)`)
	r := f.poll(outboxOfEvents)
	r.Want(idBodies(upTo(8)...)...)
	r.WantError(`the row "2" is stored, and stays in the outbox: after_store: update or delete on table "events" violates`)
	f.exec("DELETE FROM notes")
	r.Want(idBodies(upTo(8)...)...)
	f.expect("SELECT count(*) FROM events", "0")
}
