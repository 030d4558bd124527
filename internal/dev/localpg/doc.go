// Package localpg runs a private PostgreSQL server as a child of this process,
// for users who have no database of their own.
//
// The server listens only on a Unix socket, in a folder that no other account
// can enter. Its data is never deleted.
//
// # Goroutines
//
// Each child process has one goroutine, which starts it and waits for it. That
// goroutine is locked to its thread, because Linux signals the child when the
// thread that started it ends.
//
// # Locks and invariants
//
// There are no mutexes, but two file locks:
//
//   - The lock file next to the cluster's folder is locked by this process, so
//     one process at a time owns a data folder.
//   - The cluster's folder is locked too, and every child inherits that lock. A new
//     owner waits for it, and so never starts a server while an earlier one runs.
package localpg
