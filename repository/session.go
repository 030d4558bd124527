package repository

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// lateLimit is how long a node may miss its beats before it is given no more queues.
	lateLimit = 3 * time.Second
	// silenceLimit is how long it may miss them before it loses those it has.
	silenceLimit = 10 * time.Second
)

// A Session is a node's presence in the database. A node that dies loses its
// connection and so its queues at once; one that freezes loses them after ten
// seconds. One goroutine uses a Session.
type Session struct {
	conn *pgx.Conn
	node int64
	name string
	// lenientUntil is how long a node without its lock is spared, since what cut this one off may have cut it off too.
	lenientUntil time.Time
}

// A NodeID names one run of a server. It is never 0.
type NodeID int64

// BeatHint stands in a hint for no queue, and says that a node or an owner has changed.
const BeatHint QueueID = -1

const beatHintSQL = `pg_notify('` + hintChannel + `', '-1')`

// A Presence is what a node tells the others of itself.
type Presence struct {
	Build     string
	StartedAt time.Time
	// Channels has the version of each loaded channel, by name.
	Channels map[string]string
	// Queues are those that it is ready to dispatch.
	Queues []QueueID
}

// A View is the nodes and owners as one beat finds them.
type View struct {
	Self NodeID
	// Peers are the nodes, this one included, in order of id.
	Peers  []Peer
	Queues map[QueueID]Ownership
	// Reload says that another node has asked this one to reload.
	Reload bool
}

// A Peer is a node, and the queues that it can be given. One that is late with its beats can keep those it has.
type Peer struct {
	ID     NodeID
	Queues []QueueID
}

// Ownership is who dispatches a queue. Owner is 0 if no living node does.
type Ownership struct {
	Owner           NodeID
	Epoch, Revision int64
}

// Join opens the node's session. After a lost connection the node joins
// again, and keeps the leases that nobody has taken meanwhile.
func (db *DB) Join(ctx context.Context, name string) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	conn, err := connect(ctx, db.config, db.makeRoom)
	if err != nil {
		return nil, err
	}
	s := &Session{conn: conn, node: db.node, name: text(name)}
	if db.joined.Swap(true) {
		s.lenientUntil = time.Now().Add(lateLimit / 2)
	}
	var batch pgx.Batch
	// The server may not have noticed yet that the last session's connection is dead.
	batch.Queue(`
		SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock' AND classid::bigint << 32 | objid::bigint = $1`, s.node)
	batch.Queue(`SELECT pg_advisory_lock($1)`, s.node)
	batch.Queue(`LISTEN ` + hintChannel)
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Beat shows that the node lives, ends the nodes that don't, and returns the
// view. news is nil if the node's presence is as in the session's last beat.
func (s *Session) Beat(ctx context.Context, news *Presence) (View, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	view := View{Self: NodeID(s.node), Queues: map[QueueID]Ownership{}}
	var batch pgx.Batch
	batch.Queue(unstickSQL, s.node, silenceLimit, lateLimit)
	if news != nil {
		batch.Queue(`
			INSERT INTO sluice.node (id, name, seen_at, started_at, build, channels, queues)
			VALUES ($1, $2, now(), $3, $4, coalesce($5, '{}'::jsonb), coalesce($6, '{}'::integer[]))
			ON CONFLICT (id) DO UPDATE SET channels = excluded.channels, queues = excluded.queues
			RETURNING `+beatHintSQL, s.node, s.name, news.StartedAt, text(news.Build), news.Channels, news.Queues)
	}
	// Without its row the node has been ended by another, and must join again.
	batch.Queue(`
		UPDATE sluice.node n SET seen_at = now(), reload = false
		FROM (SELECT reload FROM sluice.node WHERE id = $1 FOR UPDATE) was WHERE n.id = $1 RETURNING was.reload`,
		s.node).QueryRow(func(row pgx.Row) error { return row.Scan(&view.Reload) })
	// A node that froze while sending a statement holds its locks, and no time-out covers that: end its connections.
	batch.Queue(`
		WITH dead AS (
			DELETE FROM sluice.node WHERE id IN (
				SELECT id FROM sluice.node
				WHERE id <> $1 AND (seen_at < now() - $2::interval OR $3 AND pg_try_advisory_xact_lock_shared(id))
				FOR UPDATE SKIP LOCKED)
			RETURNING id)
		SELECT `+beatHintSQL+`, (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		        WHERE application_name = 'sluice ' || dead.id AND usename = current_user AND datname = current_database()) FROM dead`,
		s.node, silenceLimit, time.Now().After(s.lenientUntil))
	batch.Queue(`
		SELECT id, CASE WHEN seen_at >= now() - $1::interval THEN queues
		                ELSE ARRAY(SELECT id FROM sluice.queue WHERE owner = n.id) END
		FROM sluice.node n ORDER BY id`, lateLimit).Query(func(rows pgx.Rows) (err error) {
		view.Peers, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Peer])
		return err
	})
	batch.Queue(`
		SELECT id, coalesce((SELECT id FROM sluice.node WHERE id = q.owner), 0), epoch, revision FROM sluice.queue q`,
	).Query(func(rows pgx.Rows) error {
		var id QueueID
		var o Ownership
		_, err := pgx.ForEachRow(rows, []any{&id, &o.Owner, &o.Epoch, &o.Revision}, func() error {
			view.Queues[id] = o
			return nil
		})
		return err
	})
	err := s.conn.SendBatch(ctx, &batch).Close()
	return view, err
}

// Trade gives up some of the node's queues, and returns new leases for those
// of take that are its own or have no living owner. Each ends every earlier lease.
func (s *Session) Trade(ctx context.Context, take, give []QueueID) (leases []Lease, err error) {
	if take == nil && give == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.queue SET owner = NULL, epoch = epoch + 1 WHERE id IN (
			SELECT id FROM sluice.queue WHERE id = ANY ($2) AND owner = $1 FOR UPDATE SKIP LOCKED)
		RETURNING `+beatHintSQL, s.node, give)
	batch.Queue(`
		UPDATE sluice.queue SET owner = $1, epoch = epoch + 1 WHERE id IN (
			SELECT id FROM sluice.queue q
			WHERE id = ANY ($2) AND NOT EXISTS (SELECT FROM sluice.node WHERE id = q.owner AND id <> $1)
			FOR UPDATE SKIP LOCKED)
		RETURNING id, epoch`, s.node, take).Query(func(rows pgx.Rows) (err error) {
		leases, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Lease])
		return err
	})
	err = s.conn.SendBatch(ctx, &batch).Close()
	return leases, err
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

// Leave is Close for a node that stops, and tells the others at once.
func (s *Session) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = s.conn.Exec(ctx, `DELETE FROM sluice.node WHERE id = $1 RETURNING `+beatHintSQL, s.node) // or else their next beat finds it gone
	s.Close()
}

// Close ends the session, which frees the node's queues for the others.
func (s *Session) Close() { disconnect(s.conn) }
