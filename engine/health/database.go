package health

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/repository"
)

// An outage is over when the database has had no failure for this long. A full disk needs longer, since small
// writes still succeed between the ones that it refuses.
const (
	recoveryAfterFailure  = 2 * time.Second
	recoveryAfterFullDisk = 15 * time.Second
)

// ErrRefusesWrites is returned by [Database.Ready] if the database answers, but is read-only or has a full disk.
var ErrRefusesWrites = errs.New(errs.ErrUnavailable, "the database refuses writes")

// ErrWorkFails is returned by [Database.Ready] if the database answers, but the node's work on it keeps failing or is blocked.
var ErrWorkFails = errs.New(errs.ErrUnavailable, "the database answers, but work on it keeps failing or is blocked")

// A Database tracks whether the node's work on the database succeeds.
type Database struct {
	db      *repository.DB
	tracker *Tracker

	refusesWrites atomic.Bool
	keepsFailing  atomic.Bool

	mu sync.Mutex
	// recoversAt is the time from which a success ends the outage.
	recoversAt time.Time
	failures   recentFailures
}

// NewDatabase returns the health of a database that works.
func NewDatabase(db *repository.DB, log *slog.Logger) *Database {
	tracker := &Tracker{
		log:      log,
		downText: "the database is failing; work waits for it", downEvent: "database.down",
		upText: "the database is back", upEvent: "database.back",
	}
	return &Database{db: db, tracker: tracker}
}

// IsFailing reports whether there is an outage now.
func (d *Database) IsFailing() bool { return d.tracker.Fault() != nil }

// Report notes a failed use of the database, or with nil a write that succeeded.
func (d *Database) Report(err error) {
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil:
		d.noteFailure(err)
	case d.IsFailing():
		d.noteSuccess()
	}
}

func (d *Database) noteSuccess() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().After(d.recoversAt) {
		d.refusesWrites.Store(false)
		d.keepsFailing.Store(false)
		d.tracker.Set(nil)
	}
}

func (d *Database) noteFailure(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	recovery := recoveryAfterFailure
	diskFull := repository.IsDiskFull(err)
	if diskFull {
		recovery = recoveryAfterFullDisk
	}
	overdue := d.failures.add(time.Now())
	if overdue > 0 {
		d.keepsFailing.Store(true)
		recovery = max(recovery, overdue)
	}
	if time.Until(d.recoversAt) < recovery {
		d.recoversAt = time.Now().Add(recovery)
	}
	if diskFull || repository.IsReadOnly(err) {
		d.refusesWrites.Store(true)
	}
	d.tracker.Set(errors.New(repository.Cause(err)))
}

// Retry is [repository.Retry], and reports the failures and the success.
func (d *Database) Retry(ctx context.Context, use func() error) error {
	err := repository.Retry(ctx, d.Report, use)
	if err == nil {
		d.Report(nil)
	}
	return err
}

// Ready returns nil if the database answers and takes writes, and the node's work on it succeeds.
func (d *Database) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := d.db.Ping(ctx)
	switch {
	case repository.IsReadOnly(err):
		return ErrRefusesWrites
	case err != nil:
		return errs.Database(err)
	case d.refusesWrites.Load():
		return ErrRefusesWrites
	case d.keepsFailing.Load() || d.db.Blocked():
		return ErrWorkFails
	}
	return nil
}
