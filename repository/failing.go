package repository

import "context"

// A DeviceAddress names a device by its queue and its ID.
type DeviceAddress struct {
	Queue  QueueID
	Device string
}

// failingSQL is the condition of the index pending_failing.
const failingSQL = `doubt::jsonb ? 'since' AND (cancels > 0 OR doubt::jsonb ? 'doubtful')`

// notPausedSQL says that the key of the message p of the queue q is not paused.
const notPausedSQL = `(SELECT true FROM sluice.paused_key WHERE queue_id = q.id AND key = p.key) IS NULL`

// FirstFailing returns, for each device that has one, the first message that waits there after
// an outage or a doubtful failure. It passes over paused keys, among the first [lookAhead] messages.
func (db *DB) FirstFailing(ctx context.Context, devices []DeviceAddress) ([]Summary, error) {
	if len(devices) == 0 {
		return nil, nil
	}
	// A range on the device, where an equality would do, leaves only pending_failing able to give the order.
	rows, _ := db.desk.Query(ctx, `
		SELECT `+summaryColumns+` FROM unnest($1::int[], $2::text[]) AS u (queue_id, device),
		LATERAL (SELECT * FROM sluice.queue WHERE id = u.queue_id OFFSET 0) q,
		LATERAL (
			SELECT id FROM (
				SELECT id, key FROM sluice.pending
				WHERE queue_id = q.id AND device >= u.device AND device <= u.device AND `+failingSQL+` ORDER BY device, id LIMIT $3) p
			WHERE `+notPausedSQL+` LIMIT 1) f,
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = q.id AND id = f.id OFFSET 0) m, LATERAL `+standingSQL+` s`,
		column(devices, func(d DeviceAddress) QueueID { return d.Queue }),
		column(devices, func(d DeviceAddress) string { return d.Device }), lookAhead)
	return collectSummaries(rows)
}

// Others says which messages are queued beside one. Those of paused keys don't count.
type Others struct {
	// Any says that there is one, Later that one came after the message, and LaterOfKey that one of its key did.
	Any, Later, LaterOfKey bool
}

// Others looks at up to [lookAhead] messages for each of its answers.
func (db *DB) Others(ctx context.Context, queue QueueID, id int64, key string) (o Others, err error) {
	err = db.desk.QueryRow(ctx, `
		SELECT EXISTS (
		           SELECT FROM (SELECT id, key FROM sluice.pending WHERE queue_id = $1 AND NOT delayed ORDER BY id LIMIT $4) p
		           WHERE p.id <> $2 AND `+notPausedSQL+`),
		       EXISTS (
		           SELECT FROM (SELECT key FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id > $2 ORDER BY id LIMIT $4) p
		           WHERE `+notPausedSQL+`),
		       EXISTS (
		           SELECT FROM (
		               SELECT delayed FROM sluice.pending WHERE queue_id = $1 AND key <> '' AND (key, id) > ($3, $2) AND key <= $3
		               ORDER BY key, id LIMIT $4) p
		           WHERE NOT delayed)
		FROM sluice.queue q WHERE id = $1`, int32(queue), id, key, lookAhead).Scan(&o.Any, &o.Later, &o.LaterOfKey)
	return o, err
}
