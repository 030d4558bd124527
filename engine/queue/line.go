package queue

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

// How often the first in a line looks for room: at most, and at least. Room that this node makes is noticed at once.
const (
	lookAtMost  = 5 * time.Millisecond
	lookAtLeast = 250 * time.Millisecond
)

// A Line is where this node's senders wait for room under one quota, in the order that they came.
type Line struct {
	db    *repository.DB
	scope repository.QueueID
	limit atomic.Pointer[repository.Quota]
	freed chan struct{}

	mu sync.Mutex
	// places is in order of arrival, but for the first, which has the turn.
	places []*place
}

type place struct {
	came time.Time
	turn chan struct{}
}

// NewLine returns the line for a queue's quota, or for the [repository.Server]'s.
func NewLine(db *repository.DB, scope repository.QueueID, quota repository.Quota) *Line {
	l := &Line{db: db, scope: scope, freed: make(chan struct{}, 1)}
	l.limit.Store(&quota)
	return l
}

func (l *Line) quota() repository.Quota { return *l.limit.Load() }

// empty reports whether a sender may try at once, without passing anyone.
func (l *Line) empty() bool {
	if !l.quota().Applies() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.places) == 0
}

// free says that some messages have stopped waiting.
func (l *Line) free() {
	if l.quota().Applies() {
		wake.Nudge(l.freed)
	}
}

// hasEarlier reports whether a sender that came before the given time is waiting.
func (l *Line) hasEarlier(came time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.places[:min(2, len(l.places))], func(p *place) bool { return p.came.Before(came) })
}

// wait takes a place by the time that the sender came, and with the turn does [Line.whenRoom].
func (l *Line) wait(ctx context.Context, came time.Time, volumes []repository.Volume, send func(n int) error) error {
	me := l.join(came)
	defer l.leave(me)
	if err := me.await(ctx); err != nil {
		return err
	}
	return l.whenRoom(ctx, volumes, send)
}

// await returns when the place has the turn.
func (p *place) await(ctx context.Context) error {
	select {
	case <-p.turn:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w yet: %w", devices.ErrFull, context.Cause(ctx))
	}
}

// whenRoom waits until the first of the volumes fits, and calls send with how
// many of them do. One that is above the whole quota fits where nothing waits.
func (l *Line) whenRoom(ctx context.Context, volumes []repository.Volume, send func(n int) error) error {
	for {
		// An error is reported by whatever else uses the database, and here only means "later".
		if waiting, err := l.db.Waiting(ctx, l.scope); err == nil {
			if n := fitting(l.quota(), waiting, volumes); n > 0 {
				return send(n)
			}
		}
		if !backoff.Sleep(ctx, lookAtMost) {
			return fmt.Errorf("%w yet: %w", devices.ErrFull, context.Cause(ctx))
		}
		select {
		case <-l.freed:
		case <-time.After(lookAtLeast):
		case <-ctx.Done():
		}
	}
}

func fitting(quota repository.Quota, waiting repository.Volume, volumes []repository.Volume) int {
	for n, v := range volumes {
		alone := n == 0 && waiting.Messages == 0
		if waiting = waiting.Plus(v); v.Messages > 0 && !quota.Allows(waiting) {
			if alone {
				return 1
			}
			return n
		}
	}
	return len(volumes)
}

func (l *Line) join(came time.Time) *place {
	l.mu.Lock()
	defer l.mu.Unlock()
	me, at := &place{came, make(chan struct{})}, len(l.places)
	for at > 1 && l.places[at-1].came.After(came) {
		at--
	}
	if l.places = slices.Insert(l.places, at, me); at == 0 {
		close(me.turn)
	}
	return me
}

func (l *Line) leave(me *place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.places, me)
	if l.places = slices.Delete(l.places, at, at+1); at == 0 && len(l.places) > 0 {
		close(l.places[0].turn)
	}
}
