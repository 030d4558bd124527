package repository

import (
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
)

var errSharedSessions = errors.New("it is behind a connection pooler in transaction or statement mode, which does not keep a session's locks and settings; " +
	"connect directly, or in session mode (for PgBouncer, pool_mode = session)")

// poolerRounds makes it unlikely that a busy pooler hands out the same two server connections every time by chance.
const poolerRounds = 10

// checkPooler returns an error unless conn has a server process to itself. It
// must come before any setting, which a pooler would leave to its other clients.
//
// Two connections each ask for their process twice, in turns. A pooler that
// reuses its newest server connection gives both the same process, and one that
// rotates them gives one connection two.
func checkPooler(ctx context.Context, conn *pgx.Conn) error {
	firstPID, err := serverPID(ctx, conn)
	if err != nil {
		return err
	}
	// A pooler makes up the process id that it announces at the start.
	if firstPID == strconv.FormatUint(uint64(conn.PgConn().PID()), 10) {
		return nil
	}
	other, err := dial(ctx, conn.Config())
	if err != nil {
		return err
	}
	defer disconnect(other)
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

// serverPID first sets a variable that nothing reads, since some proxies keep a client on one process only from its first SET.
func serverPID(ctx context.Context, conn *pgx.Conn) (string, error) {
	results, err := execEarly(ctx, conn, `SET sluice.probe = on; SELECT pg_backend_pid()`)
	if err != nil {
		return "", err
	}
	if len(results) != 2 || len(results[1].Rows) != 1 {
		return "", errors.New("the server did not give its process id")
	}
	return string(results[1].Rows[0][0]), nil
}
