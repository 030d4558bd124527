package repository_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/migrations"
	"github.com/sluice-engine/sluice/repository"
)

// migrateTo gives an empty database the schema of an earlier version.
func migrateTo(t *testing.T, url string, version int64) {
	t.Helper()
	db, err := sql.Open("pgx", url)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `CREATE SCHEMA sluice`)
	must(t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("sluice.migration"))
	must(t, err)
	_, err = provider.UpTo(t.Context(), version)
	must(t, err)
}

func TestSchema7IsNotMigratedBesideARunningNode(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	migrateTo(t, url, 7)
	node := connect(t, url)
	exec(t, node, `INSERT INTO sluice.node (id, name, seen_at) VALUES (42, 'old', now()); SELECT pg_advisory_lock(42)`)

	_, err := repository.Open(t.Context(), url)
	if err == nil || !strings.Contains(err.Error(), "stop the node old first") {
		t.Fatalf("beside a running node: %v", err)
	}
	schema, err := repository.CheckSchema(t.Context(), url)
	must(t, err)
	if schema.Found != 7 {
		t.Fatalf("the refused migration left the version %d", schema.Found)
	}

	// A node that was killed leaves its row, but not its lock.
	exec(t, node, `SELECT pg_advisory_unlock(42)`)
	open(t, url)
}
