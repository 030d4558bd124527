// Package alert decides when a queue's alerts open and clear, and delivers their notices.
//
// The owner of a queue checks its alerts (service.go). A [Rule] turns an alert's stored state and a
// [Reading] into the next state, without I/O (rule.go). When an alert opens or clears, a notice is
// stored for each destination. Any node that knows the destination then delivers it (notifier.go).
//
// # Goroutines
//
// [Service.Run] checks the alerts in its caller's goroutine. It starts these, and waits for them:
//
//   - The notifier, which polls for notices that are due.
//   - One for each delivery in progress. A node has at most one for each destination.
//
// # Locks
//
// notifier.mu guards the known webhooks and the busy destinations. It is never held during I/O.
// The service's own fields need no lock, since only Run's goroutine changes them.
//
// # Invariants
//
//   - An alert's new state and its notices are stored in one commit.
//   - A node claims a notice in the database before it sends it, and deletes it afterwards.
//     So a notice may arrive twice, with the same ID. One that cannot be delivered for a day is dropped.
//   - A notice contains no part of any message.
//   - A webhook's URL is a secret. It is not stored, and does not appear in errors.
package alert
