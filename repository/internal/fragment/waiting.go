package fragment

// WaitingSinceSQL is when the longest wait among the queued messages of the queue q began, or null. A wait begins when
// a message is received or requeued, and again when a delay ends.
//
// It normally reads only the first message. One that is back from a delay comes before others that may have waited
// longer, so it then reads the first 1,000.
const WaitingSinceSQL = `(
	SELECT CASE WHEN first.woke_at IS NULL THEN first.since ELSE (
		SELECT min(coalesce(woke_at, since)) FROM (
			SELECT woke_at, since FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT 1000) p) END
	FROM (SELECT woke_at, since FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT 1) first)`
