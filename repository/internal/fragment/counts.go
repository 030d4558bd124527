package fragment

import (
	"strconv"

	"github.com/sluice-engine/sluice/internal/record"
)

// A Cause says what gave messages a settled state. The daily totals count only the results of attempts.
type Cause bool

// The causes of a change.
const (
	ByAttempt  Cause = false
	ByOperator Cause = true
)

// TallySQL returns the only statement that changes the counts of the queue $1. Each row of the query changes has
// four columns: the state that some messages leave, the state that they enter, their number, and their total size.
// The empty state stands for not being stored, and the state returned for a message that went back to its source.
func TallySQL(changes string, cause Cause) string {
	change := func(states string) string {
		return `((after IN (` + states + `))::int - (before IN (` + states + `))::int)`
	}
	var counts string
	for _, state := range []string{`'queued'`, `'delayed'`, `'processed'`, `'filtered'`, `'errored'`, `'shelved'`, `'returned'`} {
		counts += change(state) + ` * messages, `
	}
	return `INSERT INTO sluice.tally (queue_id, manual, queued, delayed, processed, filtered, errored, shelved, returned, bytes)
		SELECT $1, ` + strconv.FormatBool(bool(cause)) + `, ` + counts + change(`'queued', 'delayed'`) + ` * bytes
		FROM (` + changes + `) c (before, after, messages, bytes)`
}

// TallyEachSQL is [TallySQL] for a query with a row for each message: the state that it leaves, the state that it
// enters, and its size. The size matters only if one of the states waits.
func TallyEachSQL(messages string, cause Cause) string {
	return TallySQL(`SELECT before::text, after::text, count(*), sum(size) FROM (`+messages+`) e (before, after, size) GROUP BY 1, 2`, cause)
}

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
