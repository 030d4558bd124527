// Package postgres has the devices for the user's PostgreSQL database: postgres
// runs a statement, and postgres-poll, in the files poll*.go, reads new rows.
//
// postgres.go opens the first. batch.go splits a batch into transactions,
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
// # How postgres-poll moves its cursor
//
//  1. A poll marks the highest value that the query gives (poll_cursor.go).
//  2. After the time settle, it lists the open transactions (poll_catalog.go).
//  3. When those have ended, the mark is the horizon (poll_horizon.go): no row at
//     or below it is still to come.
//  4. The rows up to the horizon are stored, page by page (poll_page.go). The
//     cursor moves only past values whose rows are all stored.
//
// A transaction that stays open for too long is stored with the cursor. When it
// ends, the cursor goes back, and intake drops the rows that it already has.
//
// # Goroutines and locks
//
// The devices start no goroutines, apart from those of their connection pools,
// which Close ends. They have no locks. Concurrent calls share only the pool and the
// atomic fields of database. A batch belongs to one call.
package postgres
