package repository

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A timeline is the branch of PostgreSQL's history that a node last saw. A
// promoted standby begins a new one, which may lack the last commits and give
// their message ids out again. An owner that read on from its position would
// then pass over new messages, or settle one in place of a lost one.
type timeline struct {
	mu   sync.Mutex
	seen string
}

// follow ends the node's leases if a new connection is on another timeline,
// before that connection can settle anything. The node then takes its queues
// anew, and reads each from its start.
func (t *timeline) follow(ctx context.Context, conn *pgx.Conn, node int64) error {
	now, err := readTimeline(ctx, conn)
	if err != nil || now == "" {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen != "" && t.seen != now {
		// The leap clears any epoch that was given out in the lost commits.
		if _, err := conn.Exec(ctx, `UPDATE sluice.queue SET epoch = epoch + 1000000 WHERE owner = $1`, node); err != nil {
			return err
		}
	}
	t.seen = now
	return nil
}

// readTimeline returns nothing for a standby. Of a server that does not show its
// log it returns the time of its start, so that a restart counts as a promotion.
func readTimeline(ctx context.Context, conn *pgx.Conn) (id string, err error) {
	if conn.PgConn().ParameterStatus("in_hot_standby") == "on" {
		return "", nil
	}
	err = conn.QueryRow(ctx, `SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)`).Scan(&id)
	_, refused := errors.AsType[*pgconn.PgError](err)
	if refused && !conn.IsClosed() {
		err = conn.QueryRow(ctx, `SELECT extract(epoch FROM pg_postmaster_start_time())::text`).Scan(&id)
	}
	return id, err
}
