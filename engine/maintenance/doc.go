// Package maintenance applies retention, and does the other regular work that keeps the database fast.
//
// # Goroutines
//
// [Service.Run] starts one for each of these tasks, and waits for them:
//
//   - Keeping the node within its share of the database's connections.
//   - Extending the spans, which make time filters fast.
//   - Folding the queues' counts, and raising their watermarks.
//   - Applying retention, on the maintenance schedule.
//
// The tasks share no state. The purger has its own lock, so [Service.Maintain] may also be called while Run runs.
//
// # Invariants
//
//   - A node purges only the queues that it dispatches.
//   - Each purge step is a bounded commit, so that a large purge does not block other work.
package maintenance
