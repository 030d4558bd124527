// Package pg has helpers for the driver: scanning rows, building arrays, and PostgreSQL's binary formats.
package pg
