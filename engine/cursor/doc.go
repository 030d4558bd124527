// Package cursor reads and writes the ids and page cursors that callers give as text.
package cursor
