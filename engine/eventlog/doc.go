// Package eventlog stores the lines of a node's log that operators look for
// later: those with the attribute "event", and all warnings and errors.
//
// [Log.Logger] returns a logger that writes to the server's log, and adds those lines
// to a buffer in memory (handler.go). [Log.Run] moves them to the database (eventlog.go).
//
// # Goroutines
//
// Any goroutine may log. The engine calls Run in one goroutine, and [Log.Close] after Run has returned.
// Repeated lines are folded by package logfold, whose timer adds their counts to the buffer later.
//
// # Locks
//
// Log.mu guards the buffer, and is never held during I/O. Log.writing is held
// while events are written to the database. It is taken before mu.
//
// # Invariants
//
//   - Logging never waits for the database.
//   - The buffer is bounded. An event that does not fit is dropped, and the number of those is logged later.
//   - An event leaves the buffer only after it has been stored.
//   - An event's attribute "reason" may quote a message, so it does not reach the server's log.
package eventlog
