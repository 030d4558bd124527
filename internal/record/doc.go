// Package record describes a message as it is stored: its content, its state
// and its history. It does no I/O.
//
// A history and metadata are stored as JSON, and those are storage formats:
// add fields to them, and never change what a field means.
package record
