package fragment

// ProgressRowSQL is a lateral subquery that gives the pending or outcome row of the message m.
const ProgressRowSQL = `(
	SELECT CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state, device, reason, attempts, tried_at, due_at,
	       false AS holds, history, meta, body, 0 AS full_size, cancels, coalesce(doubt, '') AS doubt
	FROM sluice.pending WHERE queue_id = m.queue_id AND ` + DelayedOrNotSQL + ` AND id = m.id
	UNION ALL
	SELECT state::text, device, reason, attempts, settled_at, NULL, held_key IS NOT NULL, history, meta, body, full_size, 0, ''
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

// FirstHoldSQL gives the id of the first error that holds a key of the queue $1, or 0. The + 0 stops the planner from
// scanning in order of id.
const FirstHoldSQL = `coalesce((SELECT min(id + 0) FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL), 0)`
