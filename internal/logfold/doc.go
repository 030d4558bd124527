// Package logfold keeps a log short when the same line is logged many times.
//
// The package starts no goroutine of its own, but a timer calls [Handler.Flush]
// one minute after the first line of a window. One mutex guards the counts, and
// is never held while a line is written. A second mutex, taken before the first,
// makes flushes run one at a time.
package logfold
