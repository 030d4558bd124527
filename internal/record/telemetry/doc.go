// Package telemetry describes what is stored for monitoring: events, samples of
// activity, alerts, and statistics of the database. It does no I/O.
package telemetry
