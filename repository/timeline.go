package repository

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A timeline is the branch of PostgreSQL's history that a node last saw. A promoted standby begins a new timeline,
// which may lack the last commits and so use their message ids again. An owner that continued from its last position
// would then skip new messages, or settle a new message as if it were a lost one.
type timeline struct {
	mu   sync.Mutex
	seen string
}

// check ends the node's leases if a new connection is on a different timeline. It runs before that connection can
// settle anything. The node then takes its queues again, and reads each from the start.
func (t *timeline) check(ctx context.Context, conn *pgx.Conn, node int64) error {
	current, err := readTimeline(ctx, conn)
	if err != nil || current == "" {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen != "" && t.seen != current {
		// The large step goes past any epoch that was issued in the lost commits.
		if _, err := conn.Exec(ctx, `UPDATE sluice.queue SET epoch = epoch + 1000000 WHERE owner = $1`, node); err != nil {
			return err
		}
	}
	t.seen = current
	return nil
}

// readTimeline returns a text that identifies the server's timeline, or "" for a standby. If the role may not read the
// position of the write-ahead log, it returns the server's start time. A restart then counts as a promotion.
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
