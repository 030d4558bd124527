package repository

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/migrations"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// schemaLockPoll is the pause between two attempts to take the schema lock.
const schemaLockPoll = 100 * time.Millisecond

// migrationSettings make the server end the migration of a client that is gone, and so release its locks. That
// takes a second if the client's process has ended, and a minute if its host is silent. Without them an index build
// would run to its end first. A server on Windows refuses the last setting.
const migrationSettings = `
	SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
	DO $$ BEGIN
		SET client_connection_check_interval = '1s';
	EXCEPTION WHEN invalid_parameter_value THEN
		NULL;
	END $$`

// A migrator runs the migrations on one connection, which also holds the schema lock.
type migrator struct {
	db       *sql.DB
	known    int64
	progress migrationProgress
	// connected forbids a new connection, which would not have the lock.
	connected bool
}

// newMigrator does not connect yet. The caller closes its db.
func newMigrator(config *pgx.ConnConfig, known int64, report Report) *migrator {
	m := &migrator{known: known, progress: migrationProgress{config: config, report: report}}
	refuseSecond := func(context.Context, *pgx.ConnConfig) error {
		if m.connected {
			return errors.New("the connection was lost")
		}
		return nil
	}
	m.db = stdlib.OpenDB(*config, stdlib.OptionBeforeConnect(refuseSecond), stdlib.OptionAfterConnect(m.prepare))
	return m
}

func (m *migrator) prepare(ctx context.Context, conn *pgx.Conn) error {
	err := applySettings(ctx, conn)
	if err == nil {
		_, err = conn.Exec(ctx, migrationSettings)
	}
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&m.progress.pid)
	}
	if err != nil {
		Disconnect(conn)
		return err
	}
	m.connected = true
	return nil
}

// run takes the schema lock and applies the missing migrations. It returns the version that it found under the lock.
func (m *migrator) run(ctx context.Context) (found int64, err error) {
	defer m.unlock(ctx)
	err = m.withConn(ctx, func(conn *pgx.Conn) error {
		if err := m.lock(ctx, conn); err != nil {
			return err
		}
		if err := createSchema(ctx, conn); err != nil {
			return err
		}
		found, err = readVersion(ctx, conn, m.known)
		return err
	})
	if err != nil || found == m.known {
		return found, err
	}
	if found == 0 {
		// New tables are empty, so no step is long.
		m.progress.report = nil
	}
	return found, m.applyAfter(ctx, found)
}

// applyAfter applies the migrations above a version, each in a transaction of its own.
func (m *migrator) applyAfter(ctx context.Context, found int64) error {
	provider, err := goose.NewProvider(goose.DialectPostgres, m.db, migrations.Files,
		goose.WithTableName("sluice.migration"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	began := time.Now()
	steps := slices.DeleteFunc(provider.ListSources(), func(s *goose.Source) bool { return s.Version <= found })
	m.progress.say("upgrading the database from version %d to %d", found, m.known)
	for i, step := range steps {
		name := fmt.Sprintf("step %d of %d (%s)", i+1, len(steps), stepName(step.Path))
		err := m.progress.watch(ctx, name, func() error {
			_, err := provider.ApplyVersion(ctx, step.Version, true)
			return err
		})
		if err != nil {
			m.progress.say("the upgrade stopped in %s; the next start continues with that step", name)
			return err
		}
	}
	m.progress.say("upgraded the database to version %d in %s", m.known, elapsedSince(began))
	return nil
}

// stepName turns "00023_folded_search.sql" into "folded search".
func stepName(file string) string {
	_, name, _ := strings.Cut(strings.TrimSuffix(path.Base(file), ".sql"), "_")
	return strings.ReplaceAll(name, "_", " ")
}

// lock waits for the schema lock, without a time limit. It polls, which leaves the connection free to ask what the
// lock's holder is doing.
func (m *migrator) lock(ctx context.Context, conn *pgx.Conn) error {
	began := time.Now()
	nextReport := began.Add(firstReportAfter)
	for {
		var locked bool
		err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock($1)`, fragment.LockSchema).Scan(&locked)
		if err != nil || locked {
			return err
		}
		if time.Now().After(nextReport) {
			m.progress.say("waiting for another node to migrate the database, for %s%s", elapsedSince(began), describeLockHolder(ctx, conn))
			nextReport = time.Now().Add(reportEvery)
		}
		if !backoff.Sleep(ctx, schemaLockPoll) {
			return ctx.Err()
		}
	}
}

// unlock releases the lock, because a pooler may keep the session open after its client has left.
func (m *migrator) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = m.db.ExecContext(ctx, `SELECT pg_advisory_unlock_all()`) // a lost session has no locks
}

// withConn calls do with the driver's own connection.
func (m *migrator) withConn(ctx context.Context, do func(*pgx.Conn) error) error {
	conn, err := m.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error { return do(driverConn.(*stdlib.Conn).Conn()) })
}

// createSchema creates the schema if it does not exist. It checks first, because CREATE SCHEMA IF NOT EXISTS needs a
// privilege that the owner of an existing schema may not have.
func createSchema(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, fragment.LockSchema); err != nil {
			return err
		}
		var exists bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sluice')`).Scan(&exists)
		if err != nil || exists {
			return err
		}
		_, err = tx.Exec(ctx, `CREATE SCHEMA sluice`)
		return err
	})
}
