package main

import (
	"bytes"
	"database/sql"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/migrations"
)

// sortingChannel takes the condition that keeps a message from being errored.
const sortingChannel = `
name: orders
devices:
  - {name: store, type: queue, fields: {kind: .kind}}
  - {name: sound, type: filter, keep: '%s', as: errored}
  - {name: later, type: delay, for: 1h, when: '.kind == "late"'}
`

// leftBacklog is what leaveBacklog leaves.
func leftBacklog() counts { return counts{Queued: 5, Delayed: 2, Processed: 4, Errored: 3} }

func (p *process) mustPost(path, body string) {
	p.t.Helper()
	if status := p.call(http.MethodPost, store+path, body, nil); status >= 300 {
		p.t.Fatalf("POST %s gave %d", path, status)
	}
}

func (p *process) enqueueKind(kind string, n int) {
	p.t.Helper()
	for range n {
		p.mustPost("/messages", fmt.Sprintf(`{"kind": %q}`, kind))
	}
}

// leaveBacklog returns a running server whose queue is paused, with messages in four states.
func leaveBacklog(t *testing.T, url string) *process {
	t.Helper()
	p := serve(t, fmt.Sprintf(sortingChannel, `.kind != "bad"`), "--database-url", url)
	p.enqueueKind("good", 4)
	p.enqueueKind("bad", 3)
	p.enqueueKind("late", 2)
	p.await(counts{Delayed: 2, Processed: 4, Errored: 3})
	p.mustPost("/pause", "")
	p.enqueueKind("good", 5)
	p.await(leftBacklog())
	return p
}

// wantBacklogDrains runs a server on a copy of the backlog, and processes all of it.
func wantBacklogDrains(t *testing.T, url string) {
	t.Helper()
	// An hour passes.
	sqlText(t, url, `UPDATE sluice.pending SET due_at = now() WHERE delayed RETURNING ''`)
	p := serve(t, fmt.Sprintf(sortingChannel, "true"), "--database-url", url)
	if s := p.status(); !s.Paused || s.Counts.Queued+s.Counts.Delayed != 7 || s.Counts.Processed != 4 || s.Counts.Errored != 3 {
		t.Fatalf("the queue is %+v, want it paused with %+v", s, leftBacklog())
	}
	p.enqueueKind("good", 1)
	p.mustPost("/actions", `{"action": "requeue", "filter": {"state": "errored"}}`)
	p.mustPost("/resume", "")
	p.await(counts{Processed: 15})
	rows := sqlText(t, url, `SELECT concat_ws(' ', (SELECT count(*) FROM sluice.message), (SELECT count(*) FROM `+pgtest.WaitingSQL+` w),
		(SELECT count(*) FROM `+pgtest.StatesSQL+` s WHERE state = 'processed'))`)
	if rows != "15 0 15" {
		t.Fatalf("the messages, the waiting and the processed have %s rows, want 15 0 15", rows)
	}
	var found struct{ Messages []struct{ ID string } }
	p.call(http.MethodGet, store+"/messages?field.kind=late", "", &found)
	if len(found.Messages) != 2 {
		t.Fatalf("the field finds %v, want 2 messages", found)
	}
}

func connectTo(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	requireNoError(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dumpAndRestore runs the manual's two commands, from the server's own programs.
func dumpAndRestore(t *testing.T, from, to string) {
	t.Helper()
	bin := sqlText(t, from, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`)
	dump := filepath.Join(t.TempDir(), "sluice.dump")
	for _, args := range [][]string{
		{"pg_dump", "--format=custom", "--schema=sluice", "--file=" + dump, from},
		{"pg_restore", "--single-transaction", "--no-owner", "--no-privileges", "--dbname=" + to, dump},
	} {
		if out, err := exec.CommandContext(t.Context(), filepath.Join(bin, args[0]), args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
}

func TestABackupRestoresIntoAYoungerAndAnOlderCluster(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	old := pgtest.URL(t)
	young := pgtest.StartDedicated(t).URL
	_, err := connectTo(t, old).Exec(t.Context(), `DO $$ BEGIN FOR i IN 1..20000 LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP; END $$`)
	requireNoError(t, err)

	for _, direction := range []struct{ name, from, to string }{{"younger", old, young}, {"older", young, pgtest.URL(t)}} {
		t.Run(direction.name, func(t *testing.T) {
			p := leaveBacklog(t, direction.from)
			enginetest.Eventually(t, func() error {
				if n := sqlText(t, direction.from, `SELECT count(*)::text FROM sluice.tally`); n != "0" {
					return fmt.Errorf("%s tallies are not folded", n)
				}
				return nil
			})
			p.kill()
			// So that the dump has a part of the counts as a total, and a part as a tally.
			sqlText(t, direction.from, `
				WITH less AS (UPDATE sluice.total SET queued = queued - 2 WHERE queued > 0 RETURNING queue_id)
				INSERT INTO sluice.tally (queue_id, queued) SELECT queue_id, 2 FROM less RETURNING ''`)
			dumpAndRestore(t, direction.from, direction.to)
			ahead := sqlText(t, direction.to, `SELECT (max(horizon::text::bigint) > pg_current_xact_id()::text::bigint)::text FROM sluice.total`)
			if ahead != fmt.Sprint(direction.to == young) {
				t.Fatalf("whether the horizon is ahead of the cluster is %s", ahead)
			}
			wantBacklogDrains(t, direction.to)
		})
		_, err = connectTo(t, young).Exec(t.Context(), `DROP SCHEMA IF EXISTS sluice CASCADE`)
		requireNoError(t, err)
	}
}

// toEarlyLayoutSQL gives each message the rows that it had before there were watermarks and runs.
const toEarlyLayoutSQL = `
	INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size)
	SELECT id, queue_id, received_at, key, size, octet_length(meta)
	FROM sluice.message JOIN ` + pgtest.WaitingSQL + ` w USING (queue_id, id) WHERE id NOT IN (SELECT id FROM sluice.pending);
	WITH runs AS (DELETE FROM sluice.outcome WHERE earlier > 0 RETURNING *)
	INSERT INTO sluice.outcome (id, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, history)
	SELECT id - earlier + n, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, split_part(history, chr(30), n + 1)
	FROM runs, generate_series(0, earlier) n;
	UPDATE sluice.message SET hops = 0 WHERE hops IS NULL;
	INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
	SELECT id, queue_id, source, source_id, remember_until FROM sluice.message WHERE source_id <> ''`

func TestADatabaseAtTheThirdMigrationKeepsItsData(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	filled := pgtest.URL(t)
	early := pgtest.URL(t)
	leaveBacklog(t, filled).kill()
	wantOutput(t, 0, `Done`, "user", "add", "ops", "--no-password", "--database-url", filled)
	wantOutput(t, 0, `\S`, "user", "token", "ops", "deploy", "--database-url", filled)

	from := connectTo(t, filled)
	_, err := from.Exec(t.Context(), toEarlyLayoutSQL)
	requireNoError(t, err)
	to := connectTo(t, early)
	_, err = to.Exec(t.Context(), `CREATE SCHEMA sluice; SET session_replication_role = replica`)
	requireNoError(t, err)
	db, err := sql.Open("pgx", early)
	requireNoError(t, err)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("sluice.migration"))
	requireNoError(t, err)
	_, err = provider.UpTo(t.Context(), 3)
	requireNoError(t, err)

	// Of what the server has written, the tables and columns of that version are copied, except one that was dropped since.
	rows, _ := to.Query(t.Context(), `
		SELECT format('sluice.%I (%s)', table_name, string_agg(quote_ident(column_name), ', ')) FROM information_schema.columns
		WHERE table_schema = 'sluice' AND table_name <> 'migration' AND (table_name, column_name) <> ('arrival', 'orphan')
		GROUP BY table_name`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	requireNoError(t, err)
	content := func(conn *pgx.Conn, table string) string {
		var out bytes.Buffer
		_, err := conn.PgConn().CopyTo(t.Context(), &out, "COPY "+table+" TO STDOUT")
		requireNoError(t, err)
		return out.String()
	}
	before := map[string]string{}
	for _, table := range tables {
		before[table] = content(from, table)
		_, err := to.PgConn().CopyFrom(t.Context(), strings.NewReader(before[table]), "COPY "+table+" FROM STDIN")
		requireNoError(t, err)
	}
	sqlText(t, early, `SELECT count(setval('sluice.' || sequencename, 1000))::text FROM pg_sequences WHERE sequencename NOT LIKE 'migration%'`)

	wantOutput(t, 0, `from version 3 to`, "migrate", "--database-url", early)
	for table, want := range before {
		if got := content(to, table); got != want {
			t.Errorf("%s holds\n%s\nand held\n%s", table, got, want)
		}
	}
	wantOutput(t, 0, `deploy`, "user", "token", "ops", "--database-url", early)
	wantBacklogDrains(t, early)
}
