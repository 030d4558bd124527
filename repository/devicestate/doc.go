// Package devicestate stores what devices must remember across restarts: receipts, journal entries and the state of sources.
package devicestate
