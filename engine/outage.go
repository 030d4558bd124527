package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// An outage is over when the database has worked for a while. A full disk
// needs longer, since it takes the writes that fit between those that it refuses.
const (
	calmAfterFailure  = 2 * time.Second
	calmAfterFullDisk = 15 * time.Second
)

// ErrRefusesWrites is what [Engine.Ready] says of a database that answers, but is read-only or has a full disk.
var ErrRefusesWrites = refuse(ErrUnavailable, "the database refuses writes")

// ErrWorkFails is what [Engine.Ready] says of a database that answers, while the node's work on it keeps failing or is blocked.
var ErrWorkFails = refuse(ErrUnavailable, "the database answers, but work on it keeps failing or is blocked")

// An outage is what is known of the database's present failure.
type outage struct {
	mu sync.Mutex
	// calmAt is when a success begins to count as the end.
	calmAt        time.Time
	failures      recentFailures
	refusesWrites atomic.Bool
	keepsFailing  atomic.Bool
}

// trouble notes a failed use of the database, or with nil a write that worked.
func (e *Engine) trouble(err error) {
	if err == nil && e.database.fault.Load() == nil || errors.Is(err, context.Canceled) {
		return
	}
	o := &e.outage
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		if time.Now().After(o.calmAt) {
			o.refusesWrites.Store(false)
			o.keepsFailing.Store(false)
			e.database.set(nil)
		}
		return
	}
	calm, full := calmAfterFailure, repository.IsDiskFull(err)
	if full {
		calm = calmAfterFullDisk
	}
	overdue := o.failures.add(time.Now())
	if overdue > 0 {
		o.keepsFailing.Store(true)
		calm = max(calm, overdue)
	}
	if time.Until(o.calmAt) < calm {
		o.calmAt = time.Now().Add(calm)
	}
	if full || repository.IsReadOnly(err) {
		o.refusesWrites.Store(true)
	}
	e.database.set(errors.New(repository.Cause(err)))
}

// Ready returns nil if the node has its database, that takes writes, and its work there succeeds.
func (e *Engine) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := e.db.Ping(ctx)
	if err == nil && e.outage.refusesWrites.Load() || repository.IsReadOnly(err) {
		return ErrRefusesWrites
	}
	if err == nil && (e.outage.keepsFailing.Load() || e.db.Blocked()) {
		return ErrWorkFails
	}
	return unavailable(err)
}
