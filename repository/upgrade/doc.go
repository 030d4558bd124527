// Package upgrade has the statements that finish an upgrade from schema 7.
// They need the channel files, so no migration can run them.
package upgrade
