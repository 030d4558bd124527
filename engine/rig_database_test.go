package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func (r *rig) connect() *pgx.Conn {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	r.must(err)
	r.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// sqlColumn runs a statement on the rig's database, and returns its one column of text.
func (r *rig) sqlColumn(sql string, args ...any) []string {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	r.must(err)
	defer conn.Close(r.t.Context())
	rows, _ := conn.Query(r.t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	r.must(err)
	return values
}

func (r *rig) alter(sql string) {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	r.must(err)
	_, err = conn.Exec(r.t.Context(), sql)
	r.must(errors.Join(err, conn.Close(r.t.Context())))
}

// ageSourceIDs makes every source id and dedup key expire earlier by an SQL interval.
func (r *rig) ageSourceIDs(by string) {
	r.t.Helper()
	r.sqlColumn(`WITH m AS (UPDATE sluice.message SET remember_until = remember_until - $1::text::interval)
		UPDATE sluice.arrival SET expires_at = expires_at - $1::text::interval`, by)
}

// execAsAdmin runs statements, each by itself, whether or not the database is set read-only.
func execAsAdmin(t *testing.T, address string, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), address+"&default_transaction_read_only=off")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	for _, statement := range statements {
		if _, err := conn.Exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
}

// tablesContaining names the tables that have the marker anywhere, as text or as bytes.
func (r *rig) tablesContaining(marker string) []string {
	r.t.Helper()
	var selects []string
	for _, table := range r.sqlColumn(`SELECT tablename::text FROM pg_tables WHERE schemaname = 'sluice'`) {
		selects = append(selects, fmt.Sprintf(`SELECT '%s' FROM sluice.%[1]s t WHERE strpos(t::text, $1) + strpos(t::text, $2) > 0`, table))
	}
	return r.sqlColumn(strings.Join(selects, " UNION ")+" ORDER BY 1", marker, fmt.Sprintf("%x", marker))
}

// wantTrueCounts checks the counts of the queue q against its rows, and that no row is left over.
func (r *rig) wantTrueCounts() {
	r.t.Helper()
	var rows counts
	var strays int
	r.must(r.connect().QueryRow(r.t.Context(), `
		WITH q AS (SELECT id FROM sluice.queue WHERE channel = 'c' AND name = 'q'),
		     s AS (SELECT * FROM `+pgtest.StatesSQL+` s WHERE queue_id = (TABLE q)),
		     m AS (SELECT * FROM sluice.message WHERE queue_id = (TABLE q))
		SELECT (SELECT count(*) FROM s WHERE state = 'queued'), (SELECT count(*) FROM s WHERE state = 'delayed'),
		       (SELECT count(*) FROM s WHERE state = 'processed'), (SELECT count(*) FROM s WHERE state = 'filtered'),
		       (SELECT count(*) FROM s WHERE state = 'errored'), (SELECT count(*) FROM s WHERE state = 'shelved'),
		       (SELECT coalesce(sum(size), 0) FROM s JOIN m USING (id) WHERE state IN ('queued', 'delayed')),
		       abs((SELECT count(*) FROM m) - (SELECT count(*) FROM s)) +
		       (SELECT count(*) FROM sluice.field WHERE message_id NOT IN (SELECT id FROM sluice.message))`,
	).Scan(&rows.Queued, &rows.Delayed, &rows.Processed, &rows.Filtered, &rows.Errored, &rows.Shelved, &rows.Bytes, &strays))
	equal(r.t, "the counts", r.status().Counts, rows)
	equal(r.t, "the stray rows", strays, 0)
}
