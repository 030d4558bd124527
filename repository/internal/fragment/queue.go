package fragment

import "time"

// StoppedChannelSQL says whether the channel of the queue q is stopped.
const StoppedChannelSQL = `(SELECT true FROM sluice.halt WHERE channel = q.channel_id AND part = 'channel') IS NOT NULL`

// PausedSourceSQL says whether the source of the channel of the queue q is paused.
const PausedSourceSQL = `(SELECT true FROM sluice.halt WHERE channel = q.channel_id AND part = 'source') IS NOT NULL`

// NewRevisionSQL ends the SET list of an update of the queue $1. It raises the revision, notifies the owner, and
// returns the new revision.
const NewRevisionSQL = nextRevisionSQL + returnRevisionSQL

const (
	nextRevisionSQL   = ` revision = revision + 1 WHERE id = $1`
	returnRevisionSQL = ` RETURNING revision, pg_notify('` + HintChannel + `', id::text)`
)

// NewRevisionIfSQL is [NewRevisionSQL] for an update that applies only under a condition.
func NewRevisionIfSQL(condition string) string {
	return nextRevisionSQL + ` AND ` + condition + returnRevisionSQL
}

// RereadSQL asks the owner of the queue $1 to read the keys $2 again, and returns the new revision. A list of over 100
// keys is replaced by the empty key, which means all keys.
const RereadSQL = `UPDATE sluice.queue SET
	reread = CASE WHEN cardinality(reread) + cardinality($2::text[]) > 100 THEN '{""}' ELSE reread || $2 END,` + NewRevisionSQL

// FenceSQL checks the lease whose queue is $1 and whose epoch is $2, and gives the queue's revision. It locks the
// queue's row, so neither the owner nor a fresh message can change before the commit.
const FenceSQL = `coalesce(
	(SELECT revision FROM sluice.queue WHERE id = $1 AND epoch = $2 FOR NO KEY UPDATE),
	sluice.refuse('` + CodeNotOwner + `', 'the queue has another owner'))`

// RefuseStaleSQL aborts the statement with [CodeStale].
const RefuseStaleSQL = `sluice.refuse('` + CodeStale + `', 'a message was settled already')`

// The SQLSTATE codes with which a statement aborts itself. repository.TranslateError turns each into an error.
const (
	CodeNotOwner = "SL001"
	CodeStale    = "SL002"
	CodeRaced    = "SL003"
	CodeFull     = "SL004"
	CodeLoaded   = "SL007"
)

// RunsQueueSQL is true if the node n is live, and has the queue q loaded or still owns it. $2 must be [NodeTimeout]. A
// live node holds the advisory lock of its id, so the attempt to take that lock fails.
const RunsQueueSQL = `CASE WHEN (q.id = ANY (n.queues) OR n.id = q.owner) AND n.seen_at >= now() - $2::interval
	THEN NOT pg_try_advisory_xact_lock_shared(n.id) ELSE false END`

const (
	// LateLimit is how long a node may send no heartbeat before it is given no more queues.
	LateLimit = 3 * time.Second
	// NodeTimeout is how long a node may send no heartbeat before it loses its queues.
	NodeTimeout = 10 * time.Second
)
