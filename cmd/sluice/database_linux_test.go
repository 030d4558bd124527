package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// An ownedDatabase belongs to an ordinary role of its own.
type ownedDatabase struct {
	t          *testing.T
	admin      *pgx.Conn
	role, name string
	// url connects as the role.
	url string
}

// newOwnedDatabase gives the database that a superuser's URL names to a new role.
func newOwnedDatabase(t *testing.T, adminURL string) ownedDatabase {
	t.Helper()
	admin, err := pgx.Connect(t.Context(), adminURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = admin.Close(context.Background()) })
	address, err := url.Parse(adminURL)
	if err != nil {
		t.Fatal(err)
	}
	d := ownedDatabase{t: t, admin: admin, role: "role_" + strings.ToLower(rand.Text()), name: admin.Config().Database}
	query := address.Query()
	query.Set("user", d.role)
	address.RawQuery = query.Encode()
	d.url = address.String()
	d.exec(`CREATE ROLE $role LOGIN; CREATE SCHEMA sluice AUTHORIZATION $role`)
	return d
}

// exec runs statements as a superuser, with the names in place of $role and $database.
func (d ownedDatabase) exec(sql string) {
	d.t.Helper()
	_, err := d.admin.Exec(d.t.Context(), strings.NewReplacer("$role", d.role, "$database", d.name).Replace(sql))
	if err != nil {
		d.t.Fatal(err)
	}
}

// await waits until a condition in SQL is true.
func (d ownedDatabase) await(condition string, args ...any) {
	d.t.Helper()
	enginetest.Eventually(d.t, func() error {
		var met bool
		err := d.admin.QueryRow(d.t.Context(), `SELECT `+condition, args...).Scan(&met)
		if err == nil && !met {
			return fmt.Errorf("not yet true: %s", condition)
		}
		return err
	})
}

func (p *process) wantStatus(want int, method, path, body string) {
	p.t.Helper()
	if got := p.call(method, path, body, nil); got != want {
		p.t.Fatalf("%s %s gave %d, want %d", method, path, got, want)
	}
}

func (p *process) sendBody(body string) {
	p.t.Helper()
	p.wantStatus(http.StatusCreated, http.MethodPost, store+"/messages", body)
}

func (p *process) awaitReadiness(want int) {
	p.t.Helper()
	enginetest.Eventually(p.t, func() error {
		if got := p.call(http.MethodGet, "/readyz", "", nil); got != want {
			return fmt.Errorf("/readyz gives %d, want %d", got, want)
		}
		return nil
	})
}

func (p *process) wantNoDatabaseFailure() {
	p.t.Helper()
	if strings.Contains(p.stderr.String(), "database.down") {
		p.t.Error("the node logged a failure of the database")
	}
}

// wantRefusedStart starts a node, which must exit with one line that contains each of the texts.
func wantRefusedStart(t *testing.T, databaseURL string, texts ...string) {
	t.Helper()
	p := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, bareChannel), "--database-url", databaseURL)
	p.wantExit(1)
	said := p.stderr.String()
	for _, text := range texts {
		if !strings.Contains(said, text) || strings.Count(said, "\n") != 1 {
			t.Errorf("sluice said %q, want one line with %q", said, text)
		}
	}
}

func TestANodeWorksDespiteShortTimeoutsOnItsRole(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	d.exec(`
		ALTER ROLE $role SET statement_timeout = '20ms';
		ALTER ROLE $role SET lock_timeout = '1ms';
		ALTER ROLE $role SET idle_in_transaction_session_timeout = '1ms';
		ALTER ROLE $role SET idle_session_timeout = '900ms';
		ALTER ROLE $role SET default_transaction_isolation = 'serializable';
		DO $$ BEGIN
			IF current_setting('transaction_timeout', true) IS NOT NULL THEN
				ALTER ROLE $role SET transaction_timeout = '500ms';
			END IF;
		END $$;
		CREATE FUNCTION slow_migration() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.1); END $$;
		CREATE EVENT TRIGGER slow_migration ON ddl_command_end WHEN TAG IN ('CREATE SEQUENCE') EXECUTE FUNCTION slow_migration()`)
	p := serveCapped(t, nil, writeChannel(t, bareChannel+`  - {name: rows, type: split, by: lines}
  - {name: parts, type: queue, disabled: true}
`), d.url)
	p.sendBody(strings.Repeat("a row\n", 99_000))
	p.await(counts{Processed: 1})
	d.await(`count(*) = 99000 FROM ` + pgtest.WaitingSQL + ` w`)

	// The console, the work and the node's session each wait for a lock.
	d.exec(`BEGIN; LOCK sluice.queue`)
	var waiting sync.WaitGroup
	waiting.Go(func() { p.wantStatus(http.StatusOK, http.MethodGet, store, "") })
	waiting.Go(func() { p.sendBody("one more") })
	d.await(`count(*) >= 3 FROM pg_locks WHERE relation = 'sluice.queue'::regclass AND waitstart < clock_timestamp() - interval '600 ms'`)
	d.exec(`COMMIT`)
	waiting.Wait()
	p.await(counts{Processed: 2})
	p.wantStatus(http.StatusOK, http.MethodGet, "/readyz", "")
	p.wantNoDatabaseFailure()
}

func TestANodeIsNotReadyWhileItsWorkKeepsFailing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	p := serveCapped(t, nil, writeChannel(t, bareChannel), d.url)
	d.exec(`REVOKE INSERT ON sluice.outcome FROM $role`)
	p.sendBody("an order")
	p.awaitReadiness(http.StatusServiceUnavailable)
	// The node's heartbeats keep succeeding, and must not make it ready between two attempts.
	for range 40 {
		time.Sleep(100 * time.Millisecond)
		p.wantStatus(http.StatusServiceUnavailable, http.MethodGet, "/readyz", "")
	}
	p.awaitLog("permission denied for table outcome")
	d.exec(`GRANT INSERT ON sluice.outcome TO $role`)
	p.await(counts{Processed: 1})
	p.awaitReadiness(http.StatusOK)
}

// manyQueues is a channel with enough queues to want every working connection at once.
func manyQueues(t *testing.T) (dir string) {
	channel := bareChannel
	for n := 1; n < burstSize; n++ {
		channel += fmt.Sprintf("  - {name: q%d, type: queue}\n", n)
	}
	return writeChannel(t, channel)
}

const burstSize = 20

// burst sends a message to the last queues of each node at once, and reads from the API meanwhile.
func burst(nodes ...*process) {
	var requests sync.WaitGroup
	for _, p := range nodes {
		for n := 1; n < burstSize; n++ {
			requests.Go(func() {
				p.wantStatus(http.StatusCreated, http.MethodPost, fmt.Sprintf("/api/v1/channels/orders/queues/q%d/messages", n), "an order")
			})
			requests.Go(func() { p.wantStatus(http.StatusOK, http.MethodGet, store, "") })
		}
	}
	requests.Wait()
}

func TestNodesWorkWithinAConnectionLimit(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, c := range map[string]struct {
		limit string
		nodes int
	}{
		"role of 12":            {`ALTER ROLE $role CONNECTION LIMIT 12`, 1},
		"role of 4":             {`ALTER ROLE $role CONNECTION LIMIT 4`, 1},
		"database of 5":         {`ALTER DATABASE $database CONNECTION LIMIT 5`, 1},
		"role of 12, two nodes": {`ALTER ROLE $role CONNECTION LIMIT 12`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newOwnedDatabase(t, pgtest.URL(t))
			channels := manyQueues(t)
			d.exec(c.limit)
			var nodes []*process
			for range c.nodes {
				nodes = append(nodes, serveCapped(t, nil, channels, d.url))
				burst(nodes...)
			}
			d.await(`NOT EXISTS ` + pgtest.WaitingSQL)
			for _, p := range nodes {
				p.wantStatus(http.StatusOK, http.MethodGet, "/readyz", "")
				p.awaitLog("database.limited")
				p.wantNoDatabaseFailure()
			}

			// Each node gets its session back, though the work wants connections too.
			d.exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
			burst(nodes...)
			nodes[0].sendBody("the last")
			nodes[0].await(counts{Processed: 1})
			d.await(`count(*) = $1 AND NOT EXISTS `+pgtest.WaitingSQL+` FROM sluice.node`, c.nodes)
		})
	}
}

func TestANodeDoesNotStartBelowItsMinimumOfConnections(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	d.exec(`ALTER ROLE $role CONNECTION LIMIT 3`)
	wantRefusedStart(t, d.url, "too many connections for role", "at least 4", "CONNECTION LIMIT")
}
