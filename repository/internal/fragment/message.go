package fragment

// ProgressRowSQL is a lateral subquery that gives the progress of the stored message m: its row in pending, its
// part of a row in outcome, or else that of a fresh message. The history is unpacked only if it is used.
const ProgressRowSQL = `(
	SELECT state, turn, device, reason, attempts, tried_at, due_at, holds, meta, body, full_size, cancels, doubt, replaced_by,
	       CASE WHEN nth IS NULL THEN history ELSE split_part(history, ` + HistorySeparatorSQL + `, nth) END AS history
	FROM (
		SELECT ` + WaitingStateSQL + ` AS state, turn, device, reason, attempts, tried_at, due_at, false AS holds, meta, body,
		       0 AS full_size, cancels, coalesce(doubt, '') AS doubt, NULL::bigint AS replaced_by, history, NULL::int AS nth
		FROM ` + AllPendingSQL + ` w WHERE queue_id = m.queue_id AND id = m.id
		UNION ALL
		SELECT state::text, turn, device, reason, attempts, settled_at, NULL, held_key IS NOT NULL, meta, body,
		       full_size, 0, '', replaced_by, history, CASE WHEN earlier > 0 THEN (m.id - o.id + earlier + 1)::int END
		FROM ` + RunOfSQL + ` o
		UNION ALL
		SELECT 'queued', 0, '', '', 0, NULL, NULL, false, NULL, NULL, 0, 0, '', NULL, '', NULL
		LIMIT 1) p)`

// WaitingStateSQL gives the state of a row of pending.
const WaitingStateSQL = `CASE WHEN delayed THEN 'delayed' ELSE 'queued' END`

// StateSQL returns a subquery for the state of a message, which is null if it is not stored. The arguments must not refer to m.
func StateSQL(queue, id string) string {
	return `(SELECT s.state FROM sluice.message m, LATERAL ` + ProgressRowSQL + ` s WHERE m.queue_id = ` + queue + ` AND m.id = ` + id + `)`
}

// AllPendingSQL is the table pending with each row's address as place, for a look-up by id. In its primary key, delayed
// comes before id. With a condition such as delayed = ANY, the planner may read all of a queue's entries.
// (SELECT true) keeps it from taking the index of due times.
const AllPendingSQL = `(
	SELECT ctid AS place, * FROM sluice.pending WHERE NOT delayed
	UNION ALL SELECT ctid, * FROM sluice.pending WHERE delayed = (SELECT true))`

// PendingPlaceSQL returns a subquery for the address of the row of the queue $1 in pending that meets a condition on its id.
func PendingPlaceSQL(condition string) string {
	return `(SELECT place FROM ` + AllPendingSQL + ` p WHERE queue_id = $1 AND ` + condition + `)`
}

// BodySQL is the whole body of the message m, or null if that is erased.
const BodySQL = bodyHead + bodyTail

// BodyStartSQL is [BodySQL] for a caller who needs only the first $3 bytes.
const BodyStartSQL = bodyHead + ` AND start < $3` + bodyTail

const (
	bodyHead = `CASE WHEN octet_length(m.body) < m.size THEN m.body || (
		SELECT coalesce(string_agg(bytes, '' ORDER BY start), '') FROM sluice.piece WHERE queue_id = m.queue_id AND id = m.id`
	bodyTail = `) ELSE m.body END`
)

// These are true if only administrators may read the message m, as received and in its final form. They need its queue
// as q, and its [ProgressRowSQL] as s.
const (
	RestrictedSQL      = `(m.restricted OR m.id <= q.unreviewed AND (m.parent_id <> 0 OR NOT m.ahead))`
	FinalRestrictedSQL = `(` + RestrictedSQL + ` OR m.final_restricted
		OR m.id <= q.unreviewed AND (s.body IS NOT NULL OR s.meta IS NOT NULL))`
)

// After an upgrade, the reason of a settled message is hidden until it has been checked for secrets. ReasonSQL gives
// the reason or its replacement. Waiting messages are checked before a node starts.
const (
	UnreviewedTextSQL   = `(m.id <= q.unreviewed AND s.state NOT IN ('queued', 'delayed'))`
	UnreviewedReasonSQL = `'the reason is still being checked for secrets'`
	ReasonSQL           = `CASE WHEN s.reason <> '' AND ` + UnreviewedTextSQL + ` THEN ` + UnreviewedReasonSQL + ` ELSE s.reason END`
)

// RestrictedReasonSQL names the attribute of an event that only administrators may read.
const RestrictedReasonSQL = `'restricted_reason'::text`
