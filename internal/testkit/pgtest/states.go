package pgtest

// StatesSQL is a subquery with the queue_id, id, state, reason and history of each message. It shares no SQL with the
// repository, so that tests can check that. A message that has been lost below its queue's watermark has no row here,
// and one that has been settled twice has two.
const StatesSQL = `(
	WITH stated AS (
		SELECT queue_id, id, CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state, reason, history FROM sluice.pending
		UNION ALL
		SELECT queue_id, id - earlier + n, state::text, reason, split_part(history, chr(30), n + 1)
		FROM sluice.outcome, generate_series(0, earlier) n)
	SELECT * FROM stated
	UNION ALL
	SELECT queue_id, id, 'queued', '', '' FROM (
		SELECT queue_id, m.id FROM sluice.message m JOIN sluice.watermark w USING (queue_id) WHERE m.id > w.id
		EXCEPT SELECT queue_id, id FROM stated) fresh)`

// WaitingSQL is [StatesSQL] for only the queued and delayed messages.
const WaitingSQL = `(SELECT * FROM ` + StatesSQL + ` s WHERE state IN ('queued', 'delayed'))`
