package repository_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A migration is a call of Migrate that runs in the background.
type migration struct {
	t     *testing.T
	lines chan string
	// schema and err are set when lines is closed.
	schema repository.Schema
	err    error
}

func startMigration(t *testing.T, url string) *migration {
	m := &migration{t: t, lines: make(chan string, 1000)}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	go func() {
		defer cancel()
		defer close(m.lines)
		m.schema, m.err = repository.Migrate(ctx, url, func(line string) { m.lines <- line })
	}()
	t.Cleanup(func() { m.rest() })
	return m
}

// await reads up to the next line that matches.
func (m *migration) await(pattern string) {
	m.t.Helper()
	want := regexp.MustCompile(pattern)
	for line := range m.lines {
		m.t.Log(line)
		if want.MatchString(line) {
			return
		}
	}
	m.t.Fatalf("the migration ended with %v, and no line matched %s", m.err, pattern)
}

// rest waits for the end, and returns the lines that await has not read.
func (m *migration) rest() (lines []string) {
	for line := range m.lines {
		lines = append(lines, line)
	}
	return lines
}

// blockedUpgrade returns the URL of a database of the first release, for a role without privileges. Another
// role's open transaction blocks the step "identities".
func blockedUpgrade(t *testing.T, role string) (url string, blocker *pgx.Conn) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow: progress is first reported after a second")
	}
	t.Parallel()
	url = pgtest.URL(t)
	blocker = connect(t, url)
	exec(t, blocker, fmt.Sprintf(`CREATE ROLE %s LOGIN; GRANT CREATE ON DATABASE %s TO %[1]s`, role, blocker.Config().Database))
	url = strings.Replace(url, "user=postgres", "user="+role, 1)
	migrateToFirstRelease(t, url)
	// Each step ends by adding its version to this table, and the unique index makes that wait for the blocker.
	exec(t, blocker, `SET application_name = 'backup'; CREATE UNIQUE INDEX ON sluice.migration (version_id)`)
	exec(t, blocker, `BEGIN; INSERT INTO sluice.migration (version_id, is_applied) VALUES (13, true)`)
	return url, blocker
}

func TestAnUpgradeNamesItsSlowStepAndWhomItWaitsFor(t *testing.T) {
	url, blocker := blockedUpgrade(t, "upgrader")
	first := startMigration(t, url)
	first.await(`^upgrading the database from version 7 to \d+$`)
	blocked := fmt.Sprintf(`: running INSERT INTO sluice.migration .*; waiting for a lock behind process %d \(role "postgres", application "backup"\)$`,
		blocker.PgConn().PID())
	first.await(`^step 6 of \d+ \(identities\) has run for \S+s` + blocked)
	second := startMigration(t, url)
	second.await(`^waiting for another node to migrate the database, for \S+s \(PostgreSQL process \d+\)` + blocked)

	exec(t, blocker, `ROLLBACK`)
	first.await(`^step 6 of \d+ \(identities\) took \S+s$`)
	first.await(`^upgraded the database to version \d+ in \S+s$`)
	first.rest()
	second.rest()
	if first.err != nil || first.schema.Found != 7 || second.err != nil || second.schema.Found != second.schema.Known {
		t.Errorf("the first gave %v, %v, and the second %v, %v", first.schema, first.err, second.schema, second.err)
	}
}

func TestAnUpgradeNeedsOnlyOneConnection(t *testing.T) {
	url, blocker := blockedUpgrade(t, "limited_upgrader")
	exec(t, connect(t, blocker.Config().ConnString()), `ALTER ROLE limited_upgrader CONNECTION LIMIT 1`)
	m := startMigration(t, url)
	m.await(`\(identities\) has run for \S+s; there are no details, because a second connection`)
	exec(t, blocker, `ROLLBACK`)
	m.await(`^upgraded the database`)
}

func TestTheProgressOfAnIndexBuildIsReportedAndANewDatabaseIsQuiet(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: progress is first reported after a second")
	}
	t.Parallel()
	url := pgtest.URL(t)
	gate, builder := connect(t, url), connect(t, url)
	// The build stops in the middle of the table, until the gate opens.
	exec(t, gate, `
		SELECT pg_advisory_lock(500);
		CREATE TABLE numbers AS SELECT n, repeat('x', 500) AS padding FROM generate_series(1, 1000) n;
		CREATE FUNCTION gated(n integer) RETURNS integer IMMUTABLE LANGUAGE plpgsql AS $$
			BEGIN PERFORM pg_advisory_xact_lock_shared(n); RETURN n; END $$`)
	exec(t, builder, fmt.Sprintf(`SELECT pg_advisory_lock(%d)`, fragment.LockSchema))
	build := builder.PgConn().Exec(t.Context(), `CREATE INDEX numbers_gated ON numbers (gated(n))`)

	m := startMigration(t, url)
	m.await(`: building the index numbers_gated on numbers, scanning table, [45]\d%`)
	exec(t, gate, `SELECT pg_advisory_unlock_all()`)
	must(t, build.Close())
	exec(t, builder, `SELECT pg_advisory_unlock_all()`)
	for _, line := range m.rest() {
		if !strings.HasPrefix(line, "waiting for another node") {
			t.Errorf("a new database reported %q", line)
		}
	}
	must(t, m.err)
}
