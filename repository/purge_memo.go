package repository

import (
	"sync"
	"time"
)

// memoMargin is how far from due messages must be for a memo to pass over them.
const memoMargin = 10 * time.Minute

// purgeMemos spare each run of maintenance from reading again the old messages
// that were settled late, such as a million old errors that were just shelved.
// They come first by id, and are not due for a whole retention.
type purgeMemos struct {
	mu    sync.Mutex
	memos map[purgeKey]purgeMemo
}

type purgeKey struct {
	queue QueueID
	state State
}

// A purgeMemo says that no message with an id up to through was settled before earliest, or will be.
type purgeMemo struct {
	through  int64
	earliest time.Time
}

// start returns the id after which a purge with the cutoff must begin.
func (m *purgeMemos) start(key purgeKey, cutoff time.Time) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	memo := m.memos[key]
	if cutoff.Before(memo.earliest) {
		return memo.through
	}
	delete(m.memos, key)
	return 0
}

// note records a step that began at the id after, if that continues the memo and left nothing that is soon due.
func (m *purgeMemos) note(key purgeKey, after int64, step purgeMemo, cutoff time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	memo, known := m.memos[key]
	if memo.through != after || step.earliest.Sub(cutoff) < memoMargin {
		return
	}
	if known && memo.earliest.Before(step.earliest) {
		step.earliest = memo.earliest
	}
	if m.memos == nil {
		m.memos = map[purgeKey]purgeMemo{}
	}
	m.memos[key] = step
}
