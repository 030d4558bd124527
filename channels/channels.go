// Package channels holds the example channels, which the demo runs.
package channels

import "embed"

// Files are the examples' channel files.
//
//go:embed *.yaml
var Files embed.FS
