package repository

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

const (
	// A step or a wait is first reported after firstReportAfter, and then at intervals of reportEvery.
	firstReportAfter = time.Second
	reportEvery      = 5 * time.Second
)

// A Report receives the progress of a migration, as lines for an operator. Its calls never overlap. It may be nil.
type Report func(line string)

// A migrationProgress reports what a migrator does. None of its failures affects the migration.
type migrationProgress struct {
	config *pgx.ConnConfig
	report Report
	// pid is the server process that runs the migrations.
	pid int32
}

func (p *migrationProgress) say(format string, args ...any) {
	if p.report != nil {
		p.report(fmt.Sprintf(format, args...))
	}
}

// watch runs a step. If that takes more than a moment, a goroutine reports on it until it ends.
func (p *migrationProgress) watch(ctx context.Context, name string, step func() error) error {
	if p.report == nil {
		return step()
	}
	began := time.Now()
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for wait := firstReportAfter; backoff.Sleep(watching, wait); wait = reportEvery {
			activity := p.describeStep(watching)
			if watching.Err() == nil {
				p.say("%s has run for %s%s", name, elapsedSince(began), activity)
			}
		}
	})
	err := step()
	stop()
	watcher.Wait()
	if err == nil && time.Since(began) >= firstReportAfter {
		p.say("%s took %s", name, elapsedSince(began))
	}
	return err
}

// describeStep asks on a connection of its own, and gives that back at once, since connections may be scarce.
func (p *migrationProgress) describeStep(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return "; there are no details, because a second connection could not be opened"
	}
	defer Disconnect(conn)
	return describeProcess(ctx, conn, p.pid)
}

// describeLockHolder describes the process that has the schema lock. It returns "" if it finds none.
func describeLockHolder(ctx context.Context, conn *pgx.Conn) string {
	var pid int32
	err := conn.QueryRow(ctx, `
		SELECT pid FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (0, $1, 1)
		  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, fragment.LockSchema).Scan(&pid)
	if err != nil {
		return ""
	}
	return fmt.Sprintf(" (PostgreSQL process %d)%s", pid, describeProcess(ctx, conn, pid))
}

// activitySQL needs no privilege for a process of the same role. Of the sessions that block it, it reads only what
// every role may see. Their statements may contain secrets.
const activitySQL = `
	SELECT CASE WHEN a.state = 'active' THEN a.query ELSE '' END,
	       coalesce(i.relid::regclass::text, ''), coalesce(i.phase, ''),
	       coalesce(100 * i.tuples_done / nullif(i.tuples_total, 0), 100 * i.blocks_done / nullif(i.blocks_total, 0)),
	       ARRAY(SELECT format('process %s (role %s, application %s)', pid, to_json(coalesce(b.usename, '')), to_json(coalesce(b.application_name, '')))
	             FROM (SELECT DISTINCT unnest(pg_blocking_pids(a.pid))) blocker (pid) LEFT JOIN pg_stat_activity b USING (pid)
	             ORDER BY pid LIMIT 5)
	FROM pg_stat_activity a LEFT JOIN pg_stat_progress_create_index i USING (pid)
	WHERE a.pid = $1`

// indexName finds the name in a statement, since PostgreSQL's progress view has none for a new index.
var indexName = regexp.MustCompile(`INDEX (\w+) ON`)

// describeProcess returns the end of a line that says what a migrating process is doing, or "" if that is unknown.
func describeProcess(ctx context.Context, conn *pgx.Conn, pid int32) string {
	var statement, table, phase string
	var percent *int64
	var blockers []string
	err := conn.QueryRow(ctx, activitySQL, pid).Scan(&statement, &table, &phase, &percent, &blockers)
	if err != nil || statement == "" {
		return ""
	}
	text := fmt.Sprintf(": running %.60s", strings.Join(strings.Fields(statement), " "))
	if phase != "" {
		index := "an index"
		if match := indexName.FindStringSubmatch(statement); match != nil {
			index = "the index " + match[1]
		}
		text = fmt.Sprintf(": building %s on %s, %s", index, table, strings.TrimPrefix(phase, "building index: "))
	}
	if percent != nil {
		text += fmt.Sprintf(", %d%%", *percent)
	}
	if len(blockers) > 0 {
		text += "; waiting for a lock behind " + strings.Join(blockers, ", ")
	}
	return text
}

func elapsedSince(began time.Time) time.Duration {
	return time.Since(began).Round(100 * time.Millisecond)
}
