package postgres_test

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/polltest"
)

// keylessTable has no primary key, so the source waits for a transaction however long that stays open.
const keylessTable = "CREATE TABLE events (id bigserial, at timestamptz NOT NULL DEFAULT now())"

// asReader returns the fixture with the URL of a role that may only read the table events.
func (f fixture) asReader() fixture {
	role := "reader_" + f.text("SELECT md5(current_database())")
	f.exec(fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD 'reader-password'; GRANT SELECT ON events TO %[1]s", role))
	address, err := url.Parse(f.url)
	if err != nil {
		f.Fatal(err)
	}
	address.User = url.UserPassword(role, "reader-password")
	f.url = address.String()
	return f
}

func TestARowThatCommitsLateKeepsItsPlace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, begin, end string }{
		"inserted":           {byID, "INSERT INTO events DEFAULT VALUES", "SELECT"},
		"only has its id":    {byID, "SELECT nextval('events_id_seq')", "INSERT INTO events VALUES (1)"},
		"only has its time":  {byTime, "SELECT", "INSERT INTO events VALUES (1)"},
		"inserted with time": {byTime, "INSERT INTO events DEFAULT VALUES", "SELECT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, keylessTable)
			slow := f.session()
			slow.exec("BEGIN")
			slow.exec(c.begin)
			f.exec("INSERT INTO events VALUES (2)")
			r := f.asReader().poll(c.settings)
			r.WantWaiting("process " + slow.text("SELECT pg_backend_pid()"))
			slow.exec(c.end + "; COMMIT")
			if c.settings == byID {
				r.Want(idBodies(1, 2)...)
			} else {
				r.Want(f.timeBodies(1, 2)...)
			}
		})
	}
}

func TestATransactionOnAnotherTableDoesNotHoldBackASequence(t *testing.T) {
	t.Parallel()
	f := newFixture(t, keylessTable+"; CREATE TABLE other (id serial); INSERT INTO events DEFAULT VALUES")
	f.session().exec("BEGIN; SELECT FROM events; INSERT INTO other DEFAULT VALUES")
	r := f.poll(byID)
	r.Want(idBodies(1)...)
}

func TestRowsPassALongTransactionAndItsRowStillArrives(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits until the source passes a transaction")
	}
	t.Parallel()
	f := newFixture(t, eventsTable)
	slow := f.session()
	slow.exec("BEGIN; SELECT")
	f.exec("INSERT INTO events VALUES (2), (3)")
	// The server's own memory for ids is far shorter than the transaction.
	setup := polltest.Setup{Options: engine.Options{Remember: time.Millisecond}}
	r := polltest.Start(t, postgres.PollKind(), f.pollSettings(byTime), setup)
	r.Want(f.timeBodies(2, 3)...)
	r.WantWaiting("A long transaction is open")

	r.Restart("")
	f.exec("INSERT INTO events VALUES (4)")
	r.Want(f.timeBodies(2, 3, 4)...)
	r.Stop()
	slow.exec("INSERT INTO events VALUES (1); COMMIT")
	f.exec("INSERT INTO events VALUES (5)")
	r.Restart("")
	r.Want(f.timeBodies(2, 3, 4, 1, 5)...)
}
