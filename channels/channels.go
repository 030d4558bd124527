// Package channels contains the example channels, which the demo runs.
package channels

import "embed"

// Files are the examples' channel files and tables, and their tests, which a loader ignores.
//
//go:embed *.yaml *.csv
var Files embed.FS
