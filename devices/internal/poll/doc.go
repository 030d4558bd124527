// Package poll has what the polling sources share: when to poll, the status for
// the console, the stored progress, and how to store what a poll has found.
//
// It starts no goroutines. Loop.mu guards the status, which the engine reads
// while the source runs.
package poll
