package fragment

// ProgressRowSQL is a lateral subquery that gives the pending or outcome row of the message m.
const ProgressRowSQL = `(
	SELECT CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state, device, reason, attempts, tried_at, due_at,
	       false AS holds, history, meta, body, 0 AS full_size, cancels, coalesce(doubt, '') AS doubt, NULL::bigint AS replaced_by
	FROM sluice.pending WHERE queue_id = m.queue_id AND ` + DelayedOrNotSQL + ` AND id = m.id
	UNION ALL
	SELECT state::text, device, reason, attempts, settled_at, NULL, held_key IS NOT NULL, history, meta, body, full_size, 0, '', replaced_by
	FROM sluice.outcome WHERE state = ANY (` + SettledStatesSQL + `) AND queue_id = m.queue_id AND id = m.id
	LIMIT 1)`

// DelayedOrNotSQL is always true. It lets a look-up by id use the primary key of pending, in which delayed comes
// before id.
const DelayedOrNotSQL = `delayed = ANY ('{f,t}')`

// SettledStatesSQL is an array of all states in the table outcome. It lets a look-up by id use that table's primary
// key.
const SettledStatesSQL = `'{processed,filtered,errored,shelved}'::sluice.state[]`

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

// OutcomePositionSQL gives the position of the message whose row in outcome is o: see [record.Ref.Position].
const OutcomePositionSQL = `(SELECT coalesce(fix_position, id) FROM sluice.message WHERE queue_id = o.queue_id AND id = o.id)`

// FirstHoldSQL gives the position of the first error that holds a key of the queue $1, or 0.
const FirstHoldSQL = `coalesce((SELECT min(` + OutcomePositionSQL + `) FROM sluice.outcome o WHERE queue_id = $1 AND held_key IS NOT NULL), 0)`

// FirstQueuedSQL returns a subquery with the id, key and position of the first queued messages of a queue, in the
// order in which they run. Both arguments are SQL expressions.
func FirstQueuedSQL(queue, limit string) string {
	from := ` FROM sluice.pending WHERE queue_id = ` + queue + ` AND NOT delayed AND fix_position `
	return `(
		(SELECT id, key, id AS position` + from + `IS NULL ORDER BY id LIMIT ` + limit + `)
		UNION ALL
		(SELECT id, key, fix_position` + from + `IS NOT NULL ORDER BY fix_position LIMIT ` + limit + `)
		ORDER BY position LIMIT ` + limit + `)`
}
