package repository

import "context"

// RemembersIDs reports whether a queue has an unexpired id from one of the sources, in any origin.
// It may read every remembered id, so only ctx limits its time.
func (db *DB) RemembersIDs(ctx context.Context, queue QueueID, sources []string) (found bool, err error) {
	err = db.desk.poolFor(ctx).QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM sluice.arrival WHERE queue_id = $1 AND expires_at > now() AND split_part(source, '@', 1) = ANY ($2))`,
		int32(queue), sources).Scan(&found)
	return found, err
}

// RemembersDedupKeys is [DB.RemembersIDs] for a queue's dedup keys.
func (db *DB) RemembersDedupKeys(ctx context.Context, queue QueueID) (bool, error) {
	return db.RemembersIDs(ctx, queue, []string{dedupSource})
}
