package fragment

import "github.com/sluice-engine/sluice/internal/record"

// CountsSQL is a lateral subquery that gives the counts of the queue q: its total plus its tallies.
const CountsSQL = `(
	SELECT c.queued + coalesce(t.queued, 0) AS queued, c.delayed + coalesce(t.delayed, 0) AS delayed,
	       c.processed + coalesce(t.processed, 0) AS processed, c.filtered + coalesce(t.filtered, 0) AS filtered,
	       c.errored + coalesce(t.errored, 0) AS errored, c.shelved + coalesce(t.shelved, 0) AS shelved,
	       c.bytes + coalesce(t.bytes, 0) AS bytes, c.returned + coalesce(t.returned, 0) AS returned
	FROM sluice.total c, LATERAL (
		SELECT ` + TallySumsSQL + ` FROM sluice.tally WHERE queue_id = c.queue_id AND xid >= c.horizon) t
	WHERE c.queue_id = q.id OFFSET 0)`

// TallySumsSQL is a select list that sums each column of some tallies.
const TallySumsSQL = `sum(queued) AS queued, sum(delayed) AS delayed, sum(processed) AS processed,
	sum(filtered) AS filtered, sum(errored) AS errored, sum(shelved) AS shelved, sum(bytes)::bigint AS bytes,
	sum(returned) AS returned`

// CountTargets returns the fields of c, in the order of the columns of [CountsSQL].
func CountTargets(c *record.Counts) []any {
	return []any{&c.Queued, &c.Delayed, &c.Processed, &c.Filtered, &c.Errored, &c.Shelved, &c.Bytes, &c.Returned}
}
