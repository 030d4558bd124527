package cluster

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A StallKind says how serious a stall is. The zero value is a fault that stops the queue.
type StallKind string

// The other kinds of stall.
const (
	// SlowCall is a message that has been running for long.
	SlowCall StallKind = "slow"
	// Secondary follows from another cause, which the queue's stored state shows.
	Secondary StallKind = "secondary"
	// Planned is a wait that the queue's settings ask for.
	Planned StallKind = "planned"
)

// A Stall is something that stops messages from moving, and that only the node that works on them can see.
type Stall struct {
	Kind StallKind `json:"kind,omitempty"`
	// Since is when the stall began. It may be zero.
	Since time.Time `json:"since,omitzero"`
	// Device is the one that a slow message waits for, if any.
	Device string `json:"device,omitempty"`
	// ForRoom says that a slow message waits for room in the next queue.
	ForRoom bool `json:"for_room,omitempty"`
	// Message is the id of the stalled message, or 0. From, unless it is 0, says that all messages from that id on
	// wait too.
	Message int64 `json:"message,omitempty"`
	From    int64 `json:"from,omitempty"`
	// Text is a sentence without its full stop. Cause completes it, and may quote a message.
	Text  string `json:"text"`
	Cause string `json:"cause,omitempty"`
}

// stallReportTTL is how long a node's report of stalls is valid.
const stallReportTTL = 4 * time.Second

// ReportStalls replaces the stalls that this node has reported.
func ReportStalls(ctx context.Context, db *repository.DB, stalls map[record.QueueID][]Stall) error {
	queues := []record.QueueID{}
	lists := []string{}
	for queue, list := range stalls {
		encoded, _ := json.Marshal(list) // it has only numbers and text
		queues = append(queues, queue)
		lists = append(lists, string(encoded))
	}
	// This does not use the Work pool, since the queues may be stalled waiting for it.
	return db.Console.Exec(ctx, `
		WITH ended AS (
			DELETE FROM sluice.stall WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.stall WHERE CASE WHEN node = $1 THEN queue_id <> ALL ($2) ELSE seen_at < now() - interval '1h' END
				FOR UPDATE SKIP LOCKED)))
		INSERT INTO sluice.stall (queue_id, node, seen_at, stalls) SELECT unnest($2::int[]), $1, now(), unnest($3::text[])
		ON CONFLICT (queue_id, node) DO UPDATE SET seen_at = now(), stalls = excluded.stalls`, db.NodeID, queues, lists)
}

// Stalls returns the stalls that other live nodes have recently reported for the queues. It adds a stall for each queue
// whose owner's heartbeat is late.
func Stalls(ctx context.Context, db *repository.DB, queues []record.QueueID) (map[record.QueueID][]Stall, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT queue_id, stalls::json FROM sluice.stall WHERE queue_id = ANY ($1) AND node <> $2 AND seen_at > now() - $3::interval
		  AND EXISTS (SELECT FROM sluice.node WHERE id = stall.node)
		UNION ALL
		SELECT q.id, json_build_array(json_build_object('from', 1, 'text',
		       'The queue''s owner, the node ' || n.name || ', has stopped answering'))
		FROM sluice.queue q, LATERAL (SELECT name, seen_at FROM sluice.node WHERE id = q.owner OFFSET 0) n
		WHERE q.id = ANY ($1) AND n.seen_at < now() - $4::interval`, queues, db.NodeID, stallReportTTL, fragment.LateLimit)
	all := map[record.QueueID][]Stall{}
	var queue record.QueueID
	var list []Stall
	_, err := pgx.ForEachRow(rows, []any{&queue, &list}, func() error {
		all[queue] = append(all[queue], list...)
		list = nil
		return nil
	})
	return all, err
}
