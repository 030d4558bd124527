package repository

import "time"

// SetWorkTimeout shortens the time that work may go without progress. No connection of the Work pool may be in use.
func (db *DB) SetWorkTimeout(timeout time.Duration) { db.watchdog.timeout = timeout }
