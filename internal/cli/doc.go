// Package cli is the sluice command, with a file for each subcommand.
//
// # Goroutines
//
// The function that starts a goroutine also waits for it, or returns a stop function that does.
//
//   - [process.untilSignal] runs the command in one, while it waits for signals.
//   - [serveHTTP] and [serveCapped] start one for each listener.
//   - [privateDatabase] starts one that restarts PostgreSQL if it exits.
//   - [server.run] starts one beside the engine, which watches the channel files or sends the demo's traffic.
//
// The only lock is in [progress], which an upload updates from the HTTP client's goroutine.
package cli
