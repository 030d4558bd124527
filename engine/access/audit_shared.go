package access

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

const (
	// sharePeriod is how long repeats of a request share an entry.
	sharePeriod = 10 * time.Minute
	// repeatInterval is how often repeats that bring no new message extend the entry's period.
	repeatInterval = time.Minute
	// flushInterval is how often deferred messages are stored.
	flushInterval = time.Second
	// deferPeriod is how long after an entry's last write its messages may be deferred. It limits how many wait
	// while writes fail.
	deferPeriod = 2 * flushInterval
	// maxShared limits the entries that a node remembers, and maxRemembered the messages of each. Forgetting only
	// causes more writes.
	maxShared, maxRemembered = 1000, 2500
)

// SharedEntries lets the repeats of a request share one audit entry for 10 minutes. Each repeat adds the messages
// that the entry does not have yet.
//
// Messages that are seen or exported are stored before [SharedEntries.Record] returns. Those that a stream of sends
// creates are deferred, and stored by [SharedEntries.Run], so that a send costs no second commit.
type SharedEntries struct {
	db  *repository.DB
	log *slog.Logger

	// mu guards these fields, and those of each entry that say so.
	mu      sync.Mutex
	entries map[[32]byte]*sharedEntry
	// deferred has the messages that wait for the next flush.
	deferred map[*sharedEntry]messageSet
	// running says that there will be a next flush.
	running bool

	// flushing lets a flush wait for the one before it.
	flushing sync.Mutex
}

type usedMessage struct {
	use account.Use
	id  int64
}

type messageSet map[usedMessage]bool

type sharedEntry struct {
	began time.Time
	// storedAt is guarded by [SharedEntries.mu].
	storedAt time.Time

	// writer is a lock that can be waited for under a context. It guards the fields below.
	writer   chan struct{}
	position record.LogPosition
	stored   messageSet
}

// NewSharedEntries returns a node's shared entries.
func NewSharedEntries(db *repository.DB, log *slog.Logger) *SharedEntries {
	return &SharedEntries{db: db, log: log, entries: map[[32]byte]*sharedEntry{}, deferred: map[*sharedEntry]messageSet{}}
}

// open returns the current entry for a key. If there is none, it makes one at the position, which is zero for an
// entry that is not stored yet. The caller holds mu.
func (s *SharedEntries) open(key [32]byte, position record.LogPosition) *sharedEntry {
	isOver := func(_ [32]byte, e *sharedEntry) bool { return time.Since(e.began) >= sharePeriod }
	if e := s.entries[key]; e != nil && !isOver(key, e) {
		return e
	}
	maps.DeleteFunc(s.entries, isOver)
	if len(s.entries) >= maxShared {
		clear(s.entries)
	}
	e := &sharedEntry{began: time.Now(), position: position, writer: make(chan struct{}, 1), stored: messageSet{}}
	s.entries[key] = e
	return e
}

// Share makes a stored entry the one for a key, unless the key has one.
func (s *SharedEntries) Share(key [32]byte, position record.LogPosition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open(key, position)
}

// Record adds messages to the entry for a key. If there is none, it stores e.
func (s *SharedEntries) Record(ctx context.Context, key [32]byte, e account.AuditEntry, messages account.MessageUses) error {
	set := messageSet{}
	for use, ids := range messages {
		for _, id := range ids {
			set[usedMessage{use, id}] = true
		}
	}
	s.mu.Lock()
	shared := s.open(key, record.LogPosition{})
	defers := s.running && len(messages[account.Created]) > 0 && !messages.Discloses() && time.Since(shared.storedAt) < deferPeriod
	if defers {
		s.addDeferred(shared, set)
	}
	s.mu.Unlock()
	if defers {
		return nil
	}
	return errs.Database(s.write(ctx, shared, e, set))
}

// addDeferred keeps messages for the next flush. The caller holds mu.
func (s *SharedEntries) addDeferred(shared *sharedEntry, set messageSet) {
	if s.deferred[shared] == nil {
		s.deferred[shared] = messageSet{}
	}
	maps.Copy(s.deferred[shared], set)
}

// write stores those of the messages that the entry lacks. e is used only if the entry is not stored yet.
func (s *SharedEntries) write(ctx context.Context, shared *sharedEntry, e account.AuditEntry, set messageSet) (err error) {
	ctx, cancel := context.WithTimeout(ctx, repository.ConsoleTimeout)
	defer cancel()
	select {
	case shared.writer <- struct{}{}:
		defer func() { <-shared.writer }()
	case <-ctx.Done():
		return ctx.Err()
	}
	messages := account.MessageUses{}
	for m := range set {
		if !shared.stored[m] {
			messages[m.use] = append(messages[m.use], m.id)
		}
	}
	s.mu.Lock()
	isRecent := time.Since(shared.storedAt) < repeatInterval
	s.mu.Unlock()
	switch {
	case len(messages) == 0 && isRecent:
		return nil
	case shared.position.ID == 0:
		shared.position, err = accessdb.AddAudit(ctx, s.db, e, messages, true)
	default:
		err = accessdb.ExtendAudit(ctx, s.db, shared.position, messages, messages.Discloses())
	}
	if err != nil {
		return err
	}
	if len(shared.stored)+len(set) > maxRemembered {
		shared.stored = messageSet{}
	}
	if len(set) <= maxRemembered {
		maps.Copy(shared.stored, set)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	shared.storedAt = time.Now()
	return nil
}

// Flush stores the deferred messages. Those that it cannot store stay for the next call.
func (s *SharedEntries) Flush(ctx context.Context) (err error) {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, repository.ConsoleTimeout)
	defer cancel()
	s.mu.Lock()
	deferred := s.deferred
	s.deferred = map[*sharedEntry]messageSet{}
	s.mu.Unlock()
	for shared, set := range deferred {
		failure := s.write(ctx, shared, account.AuditEntry{}, set)
		if failure != nil {
			s.mu.Lock()
			s.addDeferred(shared, set)
			s.mu.Unlock()
		}
		err = errors.Join(err, failure)
	}
	return errs.Database(err)
}

// Run implements [engine.Service]. It stores the deferred messages every second, and once more when ctx ends.
func (s *SharedEntries) Run(ctx, workCtx context.Context) {
	s.setRunning(true)
	for backoff.Sleep(ctx, flushInterval) {
		_ = s.Flush(repository.AsWork(ctx)) // the next flush tries again
	}
	s.setRunning(false)
	if err := s.Flush(workCtx); err != nil {
		s.log.Warn("the audit log lacks the ids of the last messages that were sent", "error", err)
	}
}

func (s *SharedEntries) setRunning(running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = running
}
