// Package access manages users, their sessions and tokens, and the audit log.
//
// It starts no goroutines. The node runs [SharedEntries.Run]. The locks of [SharedEntries] are taken in the order
// flushing, an entry's writer, mu, and mu is never held during a statement.
package access
