package repository

import "time"

// SetWorkTimeout shortens the time that work may go without progress. No work may be under way.
func (db *DB) SetWorkTimeout(timeout time.Duration) { db.watchdog.timeout = timeout }
