// Package localsqs is an in-memory Amazon SQS for development, tests and
// benchmarks. It speaks the JSON protocol of the AWS SDKs, and has standard and
// FIFO queues with their limits, delays, deduplication and dead letters.
//
// It checks no credentials and keeps nothing on disk. Where SQS does not guarantee
// a behaviour, this server does not provide it, so that a client cannot come to rely
// on it. For example, a stale receipt handle deletes nothing.
//
// # Goroutines
//
// The package starts none, and has no background timers. Each request first applies
// what has become due since the last one. A long poll waits in its request's goroutine.
//
// # Locks and invariants
//
//   - Server.mu guards all queues and messages. A long poll does not hold it while it waits.
//   - A message's content never changes once it is stored, so replies use it without the lock.
//   - queue.setState keeps the counts, the heaps and the FIFO group locks consistent.
package localsqs
