package main

import (
	"database/sql"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/migrations"
)

func TestALongUpgradeIsLoggedPassesLivenessProbesAndSurvivesInterruptions(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	adminURL := pgtest.URL(t)
	d := newOwnedDatabase(t, adminURL)
	db, err := sql.Open("pgx", d.url)
	requireNoError(t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("sluice.migration"))
	requireNoError(t, err)
	_, err = provider.UpTo(t.Context(), 7)
	requireNoError(t, err)
	requireNoError(t, db.Close())
	pooled := startPgBouncer(t, d, "pool_mode = session")

	// An open transaction that has read a table, as a backup has, blocks the first step that alters it.
	blocker := connectTo(t, adminURL)
	_, err = blocker.Exec(t.Context(), `BEGIN; SELECT FROM sluice.message`)
	requireNoError(t, err)
	const waiting = "waiting for a lock behind process"

	for url, signal := range map[string]os.Signal{d.url: os.Kill, pooled: os.Interrupt} {
		p := start(t, nil, "migrate", "--database-url", url)
		p.awaitLog(waiting)
		p.signal(signal)
		// The server ends the abandoned step, although that is still blocked.
		d.await(`NOT EXISTS (SELECT FROM pg_locks l JOIN pg_stat_activity a USING (pid) WHERE a.usename = $1 AND locktype = 'advisory')`, d.role)
	}

	address := unusedAddress(t)
	p := start(t, nil, "serve", "--listen", address, "--channels", writeChannel(t, bareChannel), "--database-url", pooled)
	p.url = "http://" + address + basePath()
	p.awaitLog(waiting)
	p.wantStatus(http.StatusOK, http.MethodGet, "/healthz", "")
	p.wantStatus(http.StatusServiceUnavailable, http.MethodGet, "/readyz", "")

	_, err = blocker.Exec(t.Context(), `ROLLBACK`)
	requireNoError(t, err)
	p.awaitURL()
	p.wantStatus(http.StatusOK, http.MethodGet, "/readyz", "")
	for _, line := range []string{"upgrading the database from version", "upgraded the database to version"} {
		if strings.Count(p.stderr.String(), line) != 1 {
			t.Errorf("the log must say %q once", line)
		}
	}
}
