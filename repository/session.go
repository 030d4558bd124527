package repository

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

// silenceLimit is how long a node may miss its beats before it loses its queues.
const silenceLimit = 10 * time.Second

// A Session is a node's presence in the database. A node that dies loses its
// connection and so its queues at once; one that freezes loses them after ten
// seconds. One goroutine uses a Session.
type Session struct {
	conn *pgx.Conn
	node int64
	name string
}

// Owned is a queue that the node owns.
type Owned struct {
	Lease
	Revision int64
}

// Join opens the node's session. After a lost connection the node joins
// again, and keeps the leases that nobody has taken meanwhile.
func (db *DB) Join(ctx context.Context, name string) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, db.work.Config().ConnConfig)
	if err != nil {
		return nil, err
	}
	s := &Session{conn, db.node, text(name)}
	var batch pgx.Batch
	// The server may not have noticed yet that the last session's connection is dead.
	batch.Queue(`
		SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock' AND classid::bigint << 32 | objid::bigint = $1`, s.node)
	batch.Queue(`SELECT pg_advisory_lock($1)`, s.node)
	batch.Queue(`SET default_transaction_isolation = 'read committed'`)
	batch.Queue(`LISTEN ` + hintChannel)
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Beat shows that the node lives, takes those of the wanted queues that have
// no living owner, and returns all that the node owns.
func (s *Session) Beat(ctx context.Context, wanted []QueueID) (owned []Owned, err error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.node (id, name, seen_at) VALUES ($1, $2, now())
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at`, s.node, s.name)
	// A node that froze while sending a statement holds its locks, and no time-out covers that: end its connections.
	batch.Queue(`
		WITH dead AS (
			DELETE FROM sluice.node WHERE id IN (
				SELECT id FROM sluice.node
				WHERE id <> $1 AND (seen_at < now() - $2::interval OR pg_try_advisory_xact_lock_shared(id))
				FOR UPDATE SKIP LOCKED)
			RETURNING id)
		SELECT (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		        WHERE application_name = 'sluice ' || dead.id AND usename = current_user) FROM dead`, s.node, silenceLimit)
	batch.Queue(`
		UPDATE sluice.queue SET owner = $1, epoch = epoch + 1 WHERE id IN (
			SELECT id FROM sluice.queue q
			WHERE id = ANY ($2) AND NOT EXISTS (SELECT FROM sluice.node WHERE id = q.owner)
			FOR UPDATE SKIP LOCKED)`, s.node, wanted)
	batch.Queue(`SELECT id, epoch, revision FROM sluice.queue WHERE owner = $1`, s.node).Query(func(rows pgx.Rows) (err error) {
		owned, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (o Owned, err error) {
			err = row.Scan(&o.Queue, &o.Epoch, &o.Revision)
			return o, err
		})
		return err
	})
	err = s.conn.SendBatch(ctx, &batch).Close()
	return owned, err
}

// Listen calls hint with each queue that another node says has something new,
// until ctx ends. A hint may be lost, so nothing may rest on one alone.
func (s *Session) Listen(ctx context.Context, hint func(QueueID)) error {
	for {
		n, err := s.conn.WaitForNotification(ctx)
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
		if id, err := strconv.ParseInt(n.Payload, 10, 32); err == nil {
			hint(QueueID(id))
		}
	}
}

// Close ends the session, which frees the node's queues for the others.
func (s *Session) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed whatever the server says
}
