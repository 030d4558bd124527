// Package operate carries out what operators ask for: pauses, bulk actions, commands about one message, sends and imports.
package operate
