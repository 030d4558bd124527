package repository

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Stall is something that keeps messages from moving, and that only the node at work on them can know.
type Stall struct {
	// Message is the one that is stalled, or 0. From, unless 0, says that those from that id on wait too.
	Message int64 `json:"message,omitempty"`
	From    int64 `json:"from,omitempty"`
	// Text is a sentence without its full stop. Cause completes it, and may quote a message.
	Text  string `json:"text"`
	Cause string `json:"cause,omitempty"`
}

// stallLife is how long a node's report counts.
const stallLife = 4 * time.Second

// ReportStalls replaces what this node has said of its queues.
func (db *DB) ReportStalls(ctx context.Context, stalls map[QueueID][]Stall) error {
	queues, lists := []QueueID{}, []string{}
	for queue, list := range stalls {
		encoded, _ := json.Marshal(list) // it has only numbers and text
		queues, lists = append(queues, queue), append(lists, string(encoded))
	}
	// Not on a working connection, since those may be what the queues are waiting for.
	return db.desk.exec(ctx, `
		WITH ended AS (
			DELETE FROM sluice.stall WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.stall WHERE CASE WHEN node = $1 THEN queue_id <> ALL ($2) ELSE seen_at < now() - interval '1h' END
				FOR UPDATE SKIP LOCKED)))
		INSERT INTO sluice.stall (queue_id, node, seen_at, stalls) SELECT unnest($2::int[]), $1, now(), unnest($3::text[])
		ON CONFLICT (queue_id, node) DO UPDATE SET seen_at = now(), stalls = excluded.stalls`, db.node, queues, lists)
}

// Stalls returns what the other nodes have lately said of the queues. It adds a stall for a queue whose owner has fallen silent.
func (db *DB) Stalls(ctx context.Context, queues []QueueID) (map[QueueID][]Stall, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT queue_id, stalls::json FROM sluice.stall WHERE queue_id = ANY ($1) AND node <> $2 AND seen_at > now() - $3::interval
		UNION ALL
		SELECT q.id, json_build_array(json_build_object('from', 1, 'text', 'The queue''s owner, the node ' || n.name || ', has fallen silent'))
		FROM sluice.queue q, LATERAL (SELECT name, seen_at FROM sluice.node WHERE id = q.owner OFFSET 0) n
		WHERE q.id = ANY ($1) AND n.seen_at < now() - $4::interval`, queues, db.node, stallLife, lateLimit)
	all := map[QueueID][]Stall{}
	var queue QueueID
	var list []Stall
	_, err := pgx.ForEachRow(rows, []any{&queue, &list}, func() error {
		all[queue], list = append(all[queue], list...), nil
		return nil
	})
	return all, err
}
