// Package postgres has the device that runs a statement on the user's PostgreSQL
// database.
//
// postgres.go opens the device. batch.go splits a batch into transactions,
// transaction.go runs one, and answer.go applies its rows to a message.
// fault.go decides whether an error is the message's or an outage.
//
// # Invariants
//
//   - A message is changed and passed only after its transaction has committed.
//   - A message fails because of an SQL error only if it was alone in its
//     transaction.
//   - After a message fails, no later message of its key commits in that call.
//   - If a message depends on the result of a write, the result is in the
//     journal before the commit is sent (journal.go).
//   - In a synchronous queue, a statement whose result is used cannot delete or
//     claim rows (synchronous.go).
//
// # Goroutines and locks
//
// The device starts no goroutines, apart from those of its connection pool,
// which Close ends. It has no locks. Concurrent calls share only the pool and the
// atomic fields of database. A batch belongs to one call.
package postgres
