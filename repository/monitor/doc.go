// Package monitor stores events, alerts, notices and samples, and reads the health of the database.
package monitor
