package fragment

// DailySumsSQL is a select list that turns some tallies into the counts of the table daily_total, from received to moved.
//
// A tally has only the changes to the number of messages in each state, and those show what happened:
//   - The states grow in sum only when messages arrive. A purge reduces the sum, and so counts for nothing.
//   - A settled state grows when messages get that outcome, unless the tally is manual.
//   - Settled states shrink while queued grows only in a requeue.
const DailySumsSQL = `
	sum(greatest(queued + delayed + processed + filtered + errored + shelved, 0) + returned) AS received,
	sum(CASE WHEN NOT manual THEN greatest(processed, 0) ELSE 0 END) AS processed,
	sum(CASE WHEN NOT manual THEN greatest(filtered, 0) ELSE 0 END) AS filtered,
	sum(CASE WHEN NOT manual THEN greatest(errored, 0) ELSE 0 END + returned) AS errored,
	sum(CASE WHEN processed + filtered + errored + shelved < 0 THEN greatest(queued, 0) ELSE 0 END) AS requeued,
	sum(CASE WHEN manual THEN greatest(processed, 0) ELSE 0 END) AS moved`

// AnyDailyCountSQL is true for a row of [DailySumsSQL] that is not all zeros.
const AnyDailyCountSQL = `received + processed + filtered + errored + requeued + moved > 0`
