package repository_test

import (
	"database/sql"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/migrations"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

// migrateToFirstRelease gives an empty database schema 7.
func migrateToFirstRelease(t *testing.T, url string) {
	t.Helper()
	db, err := sql.Open("pgx", url)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `CREATE SCHEMA sluice`)
	must(t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("sluice.migration"))
	must(t, err)
	_, err = provider.UpTo(t.Context(), 7)
	must(t, err)
}

func TestSchema7IsNotMigratedBesideARunningNode(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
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

func TestEveryTableHasAReplicaIdentity(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	open(t, url)
	var tables int
	var without []string
	must(t, connect(t, url).QueryRow(t.Context(), `
		SELECT count(*), array_agg(relname::text) FILTER (WHERE relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL)
		FROM pg_class WHERE relnamespace = 'sluice'::regnamespace AND relkind IN ('r', 'p')`).Scan(&tables, &without))
	if tables == 0 || len(without) > 0 {
		t.Errorf("of %d tables, these need a primary key or REPLICA IDENTITY FULL: %v", tables, without)
	}
}

func TestAPublishedDatabaseIsUpgraded(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `CREATE PUBLICATION everything FOR ALL TABLES`)
	defer exec(t, conn, `DROP PUBLICATION everything`)
	db := open(t, url)
	lease, _ := claim(t, db, "a")
	exercise(t, db, lease)
}

func TestARunningJobKeepsItsEndThroughTheUpgrade(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: creates a database for a less common case")
	}
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `
		INSERT INTO sluice.queue (channel, name) VALUES ('c', 'q'); INSERT INTO sluice.total (queue_id) VALUES (1);
		INSERT INTO sluice.job (queue_id, request, created_at)
		VALUES (1, '{"action": "purge", "filter": {"state": "processed"}}', '2020-01-01 01:00Z')`)
	addProcessed(t, conn, []time.Time{second(0), second(1), second(7200)})
	exec(t, conn, `UPDATE sluice.outcome SET settled_at = '2020-01-01 00:30Z'`)
	db := open(t, url)
	runJob(t, db)
	if left, _ := scanAll(t, db, search.Scan{Limit: 10}); !slices.Equal(left, []int64{3}) {
		t.Errorf("the job left %v", left)
	}
}

func TestAMissingRootCertificateIsNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "absent.pem")
	_, err := repository.Open(t.Context(), "postgres://u:hunter2@127.0.0.1/sluice?sslmode=verify-full&sslrootcert="+file)
	if err == nil || !strings.Contains(err.Error(), file+": no such file") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error is %v", err)
	}
}
