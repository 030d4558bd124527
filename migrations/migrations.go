// Package migrations holds the numbered SQL files that make Sluice's schema.
package migrations

import "embed"

// Files are the migrations, in goose's format.
//
//go:embed *.sql
var Files embed.FS
