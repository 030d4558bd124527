package cluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A Session is a node's own connection, which shows the other nodes that it is live. A node that dies loses that
// connection, and so loses its queues at once. A node that freezes loses them after [fragment.NodeTimeout]. A Session
// is for use by one goroutine.
type Session struct {
	conn *pgx.Conn
	node int64
	name string
	// lenientUntil is the time until which this node does not remove other nodes for having lost their locks. The
	// outage that disconnected this node may have disconnected them too.
	lenientUntil time.Time
}

// A NodeID names one run of a server. It is never 0.
type NodeID int64

// NodeChangeHint is a hint that names no queue. It says that a node or an owner has changed.
const NodeChangeHint record.QueueID = -1

const beatHintSQL = `pg_notify('` + fragment.HintChannel + `', '-1')`

// A Presence is what a node publishes about itself.
type Presence struct {
	Build     string
	StartedAt time.Time
	// Channels has the version of each loaded channel, by name.
	Channels map[string]string
	// Queues are the queues that the node is ready to dispatch.
	Queues []record.QueueID
	// RefusedReload is nil unless the node's last reload was refused.
	RefusedReload *RefusedReload
}

// A View is the nodes and the queues' owners at one heartbeat.
type View struct {
	Self NodeID
	// Peers are the nodes, this one included, in order of id.
	Peers  []Peer
	Queues map[record.QueueID]Ownership
	// Reload says that another node has asked this one to reload.
	Reload bool
}

// A Peer is a node, with the queues that it may be given. If its heartbeat is late, those are only the queues that it
// already owns.
type Peer struct {
	ID     NodeID
	Queues []record.QueueID
}

// Ownership says which node dispatches a queue. Owner is 0 if no live node does.
type Ownership struct {
	Owner           NodeID
	Epoch, Revision int64
}

// Join opens the node's session. After a lost connection the node joins
// again, and keeps the leases that nobody has taken meanwhile.
func Join(ctx context.Context, db *repository.DB, name string) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, fragment.NodeTimeout)
	defer cancel()
	conn, err := db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &Session{conn: conn, node: db.NodeID, name: record.ValidText(name)}
	rejoined := db.MarkJoined()
	if rejoined {
		s.lenientUntil = time.Now().Add(fragment.LateLimit / 2)
	}
	var batch pgx.Batch
	// The server may not have noticed yet that the last session's connection is dead.
	batch.Queue(`
		SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ExclusiveLock' AND classid::bigint << 32 | objid::bigint = $1`, s.node)
	batch.Queue(`SELECT pg_advisory_lock($1)`, s.node)
	batch.Queue(`LISTEN ` + fragment.HintChannel)
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Heartbeat sends a heartbeat, removes the nodes that are dead, and returns the view. presence is nil if it has not changed
// since the session's last heartbeat.
func (s *Session) Heartbeat(ctx context.Context, presence *Presence) (View, error) {
	ctx, cancel := context.WithTimeout(ctx, fragment.NodeTimeout)
	defer cancel()
	view := View{Self: NodeID(s.node), Queues: map[record.QueueID]Ownership{}}
	var batch pgx.Batch
	batch.Queue(endFrozenTransactionsSQL, s.node, fragment.NodeTimeout, fragment.LateLimit)
	if presence != nil {
		batch.Queue(`
			INSERT INTO sluice.node (id, name, seen_at, started_at, build, channels, queues, refused_reload)
			VALUES ($1, $2, now(), $3, $4, coalesce($5, '{}'::jsonb), coalesce($6, '{}'::integer[]), $7)
			ON CONFLICT (id) DO UPDATE SET channels = excluded.channels, queues = excluded.queues, refused_reload = excluded.refused_reload
			RETURNING `+beatHintSQL, s.node, s.name, presence.StartedAt, record.ValidText(presence.Build), presence.Channels,
			presence.Queues, presence.RefusedReload)
	}
	// If the node's row is missing, another node has removed it. The scan then fails, and the node must join again.
	batch.Queue(`
		UPDATE sluice.node n SET seen_at = now(), reload = false
		FROM (SELECT reload FROM sluice.node WHERE id = $1 FOR UPDATE) was WHERE n.id = $1 RETURNING was.reload`,
		s.node).QueryRow(func(row pgx.Row) error { return row.Scan(&view.Reload) })
	// Remove dead nodes, and end their connections. A node that froze while it sent a statement still holds its locks,
	// and no timeout of the server covers that case.
	batch.Queue(`
		WITH dead AS (
			DELETE FROM sluice.node WHERE id IN (
				SELECT id FROM sluice.node
				WHERE id <> $1 AND (seen_at < now() - $2::interval OR $3 AND pg_try_advisory_xact_lock_shared(id))
				FOR UPDATE SKIP LOCKED)
			RETURNING id)
		SELECT `+beatHintSQL+`, (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		        WHERE application_name = 'sluice ' || dead.id AND usename = current_user AND datname = current_database()) FROM dead`,
		s.node, fragment.NodeTimeout, time.Now().After(s.lenientUntil))
	batch.Queue(`
		SELECT id, CASE WHEN seen_at >= now() - $1::interval THEN queues
		                ELSE ARRAY(SELECT id FROM sluice.queue WHERE owner = n.id) END
		FROM sluice.node n ORDER BY id`, fragment.LateLimit).Query(func(rows pgx.Rows) (err error) {
		view.Peers, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Peer])
		return err
	})
	batch.Queue(`
		SELECT id, coalesce((SELECT id FROM sluice.node WHERE id = q.owner), 0), epoch, revision FROM sluice.queue q`,
	).Query(func(rows pgx.Rows) error {
		var id record.QueueID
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

// ExchangeLeases releases some of the node's queues, and returns new leases for those queues in take that are its own
// or have no live owner. A new lease ends every earlier lease of its queue.
func (s *Session) ExchangeLeases(ctx context.Context, take, release []record.QueueID) (leases []repository.Lease, err error) {
	if take == nil && release == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fragment.NodeTimeout)
	defer cancel()
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.queue SET owner = NULL, epoch = epoch + 1 WHERE id IN (
			SELECT id FROM sluice.queue WHERE id = ANY ($2) AND owner = $1 FOR UPDATE SKIP LOCKED)
		RETURNING `+beatHintSQL, s.node, release)
	batch.Queue(`
		UPDATE sluice.queue SET owner = $1, epoch = epoch + 1 WHERE id IN (
			SELECT id FROM sluice.queue q
			WHERE id = ANY ($2) AND NOT EXISTS (SELECT FROM sluice.node WHERE id = q.owner AND id <> $1)
			FOR UPDATE SKIP LOCKED)
		RETURNING id, epoch`, s.node, take).Query(func(rows pgx.Rows) (err error) {
		leases, err = pgx.CollectRows(rows, pgx.RowToStructByPos[repository.Lease])
		return err
	})
	err = s.conn.SendBatch(ctx, &batch).Close()
	return leases, err
}

// Listen calls hint with the id of each queue that has changed, or with [NodeChangeHint] or [HaltHint], until ctx ends. A
// hint can be lost, so callers must also poll.
func (s *Session) Listen(ctx context.Context, hint func(record.QueueID)) error {
	for {
		n, err := s.conn.WaitForNotification(ctx)
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		if err != nil {
			return err
		}
		if id, err := strconv.ParseInt(n.Payload, 10, 32); err == nil {
			hint(record.QueueID(id))
		}
	}
}

// Leave is Close for a node that stops. It also removes the node and notifies the others at once.
func (s *Session) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// If this fails, the other nodes notice at their next heartbeat.
	_, _ = s.conn.Exec(ctx, `DELETE FROM sluice.node WHERE id = $1 RETURNING `+beatHintSQL, s.node)
	s.Close()
}

// Close ends the session, which frees the node's queues for the others.
func (s *Session) Close() { repository.Disconnect(s.conn) }

// endFrozenTransactionsSQL ends the transactions older than $3 of each node, other than $1, that has sent no heartbeat
// for $2. It is the first statement of a heartbeat and takes no lock, because such a transaction may have locked rows
// of the table node that the heartbeat needs.
const endFrozenTransactionsSQL = `
	SELECT (SELECT count(pg_terminate_backend(pid, 500)) FROM pg_stat_activity
	        WHERE application_name = 'sluice ' || n.id AND usename = current_user AND datname = current_database()
	          AND xact_start < now() - $3::interval)
	FROM sluice.node n WHERE id <> $1 AND seen_at < now() - $2::interval`
