// Package repository connects a node to PostgreSQL. It has the pools, the migrations and the errors.
//
// The engine's SQL is in the subpackages, as functions that take a [DB]:
//
//   - messages stores, dispatches, settles and purges messages. Its documentation explains the main tables.
//   - cluster has the nodes, their leases, and the catalog of channels and queues.
//   - jobs runs operators' bulk actions.
//   - erasure removes one person's messages, and their value from all other tables.
//   - search reads messages and queues for people.
//   - devicestate has what devices remember across restarts.
//   - monitor has events, alerts and samples.
//   - access has users, sessions, tokens and the audit log.
//   - upgrade finishes an upgrade from schema 7.
//
// Many functions ignore the error of Query. The driver returns the same error when the rows are read.
//
// # Query plans
//
// The queue tables change between empty and huge faster than statistics can
// follow, so no statement depends on statistics. Each reaches its rows through
// one index, and the session's settings rule out other plans. These idioms recur:
//
//   - LATERAL (... OFFSET 0) looks up one key at a time. OFFSET 0 stops the planner from making a join of it.
//   - WHERE ctid = ANY (ARRAY(...)) changes exactly the rows that the subquery found, by their addresses.
//   - An expression such as id + 0 stops the planner from using an index on that column.
//   - ORDER BY with LIMIT 1 reads the end of an index. min and max are planned as scans while a table is empty.
//
// # Pools
//
// A node has three pools, so that none of their users can starve another. Work
// moves messages, Console answers operators, and Health has one connection for
// short checks.
//
// # Goroutines and locks
//
// While a connection of Work is in use, a timer runs the watchdog's checks on it,
// each in a goroutine. The watchdog closes the socket if it makes no progress.
// During each step of an upgrade, one goroutine reports the progress.
//
// pool.mu guards a pool's limit and its count of permits. connectionWatch.mu guards one timer,
// and is not held while the watchdog asks the server. timeline.mu is held while a new connection
// ends the node's leases, so that no other new connection is used before that is done.
package repository
