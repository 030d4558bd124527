// Package budget limits the memory that a node uses for messages.
//
// A [Budget] is divided into parts that never lend to each other, so that intake
// cannot take the memory that the lanes need to drain a queue. There are three kinds:
//
//   - A [Pool] is for bodies, whose size is known in advance.
//   - [OutputPool] is for the data that devices produce, whose size is not.
//   - [CachePool] is for caches, and nobody waits for it.
//
// # Goroutines
//
// The package starts none. A caller waits in its own goroutine. While reservations
// wait in a Pool, a timer checks them again four times a second.
//
// # Locks and invariants
//
//   - Pool.mu guards the pool, and all of its accounts and reservations.
//   - OutputPool.mu guards the pool's totals and its waiting list. Usage.mu is taken
//     before OutputPool.mu, and stays locked while the usage waits.
//   - A pool's used memory is the sum of what it has granted and not got back.
//   - A limit is soft. To prevent a deadlock, one reservation at a time may exceed
//     it, which is called an overcommit.
package budget
