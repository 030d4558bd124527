package repository

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
)

var errSharedSessions = errors.New("it is behind a connection pooler in transaction or statement mode, " +
	"which does not keep a session's locks and settings; " +
	"connect directly, or in session mode (for PgBouncer, pool_mode = session)")

// poolerRounds is how often checkPooler asks. It makes it unlikely that a busy pooler passes the check by chance.
const poolerRounds = 10

// checkPooler returns an error unless conn has a server process to itself. It must run before any setting is changed,
// since a pooler would pass that setting on to its other clients.
//
// Two connections alternate, and each asks twice for its process id. A pooler that reuses its newest server connection
// gives both the same process. A pooler that rotates its connections gives one of them two processes.
func checkPooler(ctx context.Context, conn *pgx.Conn) error {
	firstPID, err := serverPID(ctx, conn)
	if err != nil {
		return err
	}
	// A pooler invents the process id that it announces at the start, so a match means a direct connection.
	if firstPID == strconv.FormatUint(uint64(conn.PgConn().PID()), 10) {
		return nil
	}
	other, err := dial(ctx, conn.Config())
	if err != nil {
		return err
	}
	defer Disconnect(other)
	otherPID, err := serverPID(ctx, other)
	if err != nil {
		return err
	}
	if otherPID == firstPID {
		return errSharedSessions
	}
	want := map[*pgx.Conn]string{conn: firstPID, other: otherPID}
	for range poolerRounds {
		for _, c := range []*pgx.Conn{conn, conn, other, other} {
			pid, err := serverPID(ctx, c)
			if err != nil {
				return err
			}
			if pid != want[c] {
				return errSharedSessions
			}
		}
	}
	return nil
}

// serverPID returns the id of the connection's server process. It first sets a variable that nothing reads, because
// some proxies pin a client to one process only after its first SET.
func serverPID(ctx context.Context, conn *pgx.Conn) (string, error) {
	results, err := execBeforeSettings(ctx, conn, `SET sluice.probe = on; SELECT pg_backend_pid()`)
	if err != nil {
		return "", err
	}
	if len(results) != 2 || len(results[1].Rows) != 1 {
		return "", errors.New("the server did not give its process id")
	}
	return string(results[1].Rows[0][0]), nil
}
