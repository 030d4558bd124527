package repository

import (
	"time"

	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// LockIntake is the class of the lock for inserts into a queue.
const LockIntake = fragment.LockIntake

// SetWorkTimeout shortens the time that work may go without progress. No connection of the Work pool may be in use.
func (db *DB) SetWorkTimeout(timeout time.Duration) { db.watchdog.timeout = timeout }
