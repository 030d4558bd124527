// Package health tracks whether a device or the database works, and logs each outage once.
package health
