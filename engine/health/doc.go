// Package health records whether this node's devices and its database work.
//
// A [Tracker] logs each outage once. A [Recorder] collects a device's results, and the [Reporter] stores them
// for all nodes. Package inspect decides from what is stored whether a channel is healthy.
//
// The package starts no goroutine. Reporter.busy is held during a report, and a recorder's lock is taken under it.
// No other lock is taken under a recorder's.
package health
