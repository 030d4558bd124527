package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const (
	connectTimeout = 5 * time.Second
	// reconnectWait is the pause after a connection was refused for a limit.
	reconnectWait = 100 * time.Millisecond
)

const (
	codeProtocolViolation  = "08P01"
	codeTooManyConnections = "53300"
	codeCanceled           = "57014"
)

// baseSettings are set on every connection. They override those settings of the server, the database, the role or the
// URL that could stop Sluice's work. Sluice has time limits of its own. transaction_timeout exists only from
// PostgreSQL 17.
const baseSettings = `
	SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;
	SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
	SET idle_in_transaction_session_timeout = '10s';
	SET default_transaction_isolation = 'read committed';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
	SET standard_conforming_strings = on; SET array_nulls = on; SET transform_null_equals = off;
	SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres';`

// plannerSettings make each statement use its intended index, as the package comment explains.
const plannerSettings = `
	SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
	SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off; SET jit = off;
	SET enable_indexscan = on; SET enable_indexonlyscan = on; SET enable_tidscan = on; SET enable_nestloop = on;
	SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan;`

var errNoAnswer = errors.New("a new connection got no answer to its first statement, as when a pooler has no server connection free")

// isConnectionLimit reports whether a connection failed because the role, the database, the server or a pooler allows no more.
func isConnectionLimit(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return errors.Is(err, errNoAnswer)
	}
	fromPgBouncer := refused.Code == codeProtocolViolation && strings.Contains(refused.Message, "connections")
	return refused.Code == codeTooManyConnections || fromPgBouncer
}

// retryAtLimit calls connect again while a connection limit refuses it, for up to [connectTimeout]. Waiting helps
// because the server counts a closed connection for a moment longer, and because other nodes close some of theirs.
func retryAtLimit(ctx context.Context, connect func() error) error {
	deadline := time.Now().Add(connectTimeout)
	for {
		err := connect()
		if !isConnectionLimit(err) || time.Now().After(deadline) {
			return err
		}
		if !backoff.Sleep(ctx, reconnectWait) {
			return err
		}
	}
}

// dial opens a connection outside the pools, and sends nothing on it.
func dial(ctx context.Context, config *pgx.ConnConfig) (conn *pgx.Conn, err error) {
	err = retryAtLimit(ctx, func() error {
		conn, err = pgx.ConnectConfig(ctx, config)
		return err
	})
	return conn, err
}

// connect opens a connection outside the pools, with the base settings. It calls atLimit each time that a limit refuses it.
func connect(ctx context.Context, config *pgx.ConnConfig, atLimit func()) (conn *pgx.Conn, err error) {
	err = retryAtLimit(ctx, func() error {
		conn, err = pgx.ConnectConfig(ctx, config)
		if err == nil {
			err = applySettings(ctx, conn)
		}
		if isConnectionLimit(err) {
			atLimit()
		}
		if err != nil && conn != nil {
			Disconnect(conn)
		}
		return err
	})
	return conn, err
}

func applySettings(ctx context.Context, conn *pgx.Conn) error {
	_, err := execBeforeSettings(ctx, conn, baseSettings)
	return err
}

// execBeforeSettings runs statements on a connection that does not have the base settings yet. The role's
// statement_timeout may cancel them, so it tries several times. It prepares no statement.
func execBeforeSettings(ctx context.Context, conn *pgx.Conn, sql string) (results []*pgconn.Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, conn.Config().ConnectTimeout, errNoAnswer)
	defer cancel()
	for range 10 {
		results, err = conn.PgConn().Exec(ctx, sql).ReadAll()
		if !pg.HasCode(err, codeCanceled) {
			break
		}
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return results, err
}

// Disconnect closes a connection that is not in a pool. It waits for the server for at most a second.
func Disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed whatever the server says
}

// repairHorizonsSQL runs on every new connection, and so before any tally is written.
//
// Readers count only the tallies whose transaction ids are at or above total.horizon. A dump that is restored into a
// newer cluster can have horizons above that cluster's transaction ids, which would hide new tallies. The statement
// resets those to 0. That is always correct, since every stored tally counts. It checks before it writes, so that it
// also works on a read-only database.
const repairHorizonsSQL = `
	DO $$ BEGIN
		IF EXISTS (SELECT FROM sluice.total WHERE horizon > pg_snapshot_xmax(pg_current_snapshot())) THEN
			UPDATE sluice.total SET horizon = '0' WHERE horizon > pg_snapshot_xmax(pg_current_snapshot());
		END IF;
	END $$;`

// repairSequenceSQL runs on every new connection too. Logical replication does not copy sequences, so a copy of the database
// can give out ids that were used before. A new message with an id up to its queue's watermark would never be read.
const repairSequenceSQL = `
	SELECT setval('sluice.message_id', last) FROM (SELECT max(sluice.watermark_of(id)) AS last FROM sluice.queue) w
	WHERE last > sluice.newest_message_id();`

// parseURL parses a database URL. It does not return the driver's error, which may contain the password. It does
// return the cause of a TLS error, which names only certificate and key files.
func parseURL(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil && strings.Contains(err.Error(), "`: failed to configure TLS (") {
		return nil, fmt.Errorf("the database's TLS settings cannot be used: %w", errors.Unwrap(err))
	}
	if err != nil {
		return nil, errors.New("the database URL is not valid: write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"with special characters percent-encoded")
	}
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return config, nil
}
