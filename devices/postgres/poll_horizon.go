package postgres

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxHoldBack is how long rows wait for an open transaction. The source then goes on, and reads them again when it ends.
	maxHoldBack = 10 * time.Second
	// maxMarks limits the marks that wait. A further one replaces the newest.
	maxMarks = 64
)

// A session is an open transaction in the source's database.
type session struct {
	// id differs for each transaction, also after a restart of the server.
	id string
	// label says who runs it, for an operator.
	label string
	// prepared is true for the second half of a two-phase commit, which has a new id.
	prepared bool
}

// sessions are open transactions, by their ids.
type sessions map[string]session

// continuing returns those that are still open. If one has gone, it may
// have become a prepared transaction, so the result also has all of those.
func (s sessions) continuing(open sessions) sessions {
	left := sessions{}
	mayBePrepared := false
	for id, was := range s {
		if _, isOpen := open[id]; isOpen {
			left[id] = was
		} else if !was.prepared {
			mayBePrepared = true
		}
	}
	for id, now := range open {
		if now.prepared && mayBePrepared {
			left[id] = now
		}
	}
	return left
}

// A mark is the highest cursor value that one poll has seen. A row with that
// value or a lower one can still come from a transaction that was open then.
type mark struct {
	upTo position
	// settlesAt is when the open transactions are listed.
	settlesAt time.Time
	// awaited is nil before that. Then it has those of them that are still open.
	awaited sessions
}

// A horizon decides how far the source may read, so that a row that is committed late is not skipped. It does no I/O.
type horizon struct {
	// safe is how far the source may read.
	safe  position
	marks []mark
}

// highest returns the highest value that has been seen.
func (h *horizon) highest() position {
	if len(h.marks) == 0 {
		return h.safe
	}
	return h.marks[len(h.marks)-1].upTo
}

func (h *horizon) add(upTo position, settlesAt time.Time) {
	h.marks = append(h.marks[:min(len(h.marks), maxMarks-1)], mark{upTo: upTo, settlesAt: settlesAt})
}

// advance moves safe past the marks whose transactions have ended. open was listed after the time now.
//
// passed has the transactions that the source no longer waits for. If mayPass
// is true, advance returns those that must be added to it.
func (h *horizon) advance(now time.Time, open, passed sessions, mayPass bool) (newlyPassed sessions) {
	for i := range h.marks {
		m := &h.marks[i]
		if m.awaited != nil {
			m.awaited = m.awaited.continuing(open)
		} else if !now.Before(m.settlesAt) {
			m.awaited = maps.Clone(open)
		}
	}
	newlyPassed = sessions{}
	for len(h.marks) > 0 && h.marks[0].awaited != nil {
		m := h.marks[0]
		maps.DeleteFunc(m.awaited, func(id string, _ session) bool { return passed[id].id != "" || newlyPassed[id].id != "" })
		isOverdue := mayPass && now.Sub(m.settlesAt) >= maxHoldBack
		if len(m.awaited) > 0 && !isOverdue {
			break
		}
		maps.Copy(newlyPassed, m.awaited)
		h.safe = m.upTo
		h.marks = h.marks[1:]
	}
	return newlyPassed
}

// blocker returns a transaction that has held back rows since before a time.
func (h *horizon) blocker(before time.Time) (session, bool) {
	if len(h.marks) == 0 || h.marks[0].settlesAt.After(before) {
		return session{}, false
	}
	return h.marks[0].awaited.first()
}

func (s sessions) first() (session, bool) {
	if len(s) == 0 {
		return session{}, false
	}
	return s[slices.Min(slices.Collect(maps.Keys(s)))], true
}

// A reread says that the source has gone on while a transaction was open. When
// that ends, the source reads again from the cursor that it had before.
type reread struct {
	Transaction string `json:"transaction"`
	Label       string `json:"label"`
	Prepared    bool   `json:"prepared,omitempty"`
	After       string `json:"after"`
}

func (r reread) session() session {
	return session{id: r.Transaction, label: r.Label, prepared: r.Prepared}
}

// rereads are stored with the cursor.
type rereads []reread

func (all rereads) sessions() sessions {
	passed := sessions{}
	for _, r := range all {
		passed[r.Transaction] = r.session()
	}
	return passed
}

// with returns the rereads, and one more for each of the transactions.
func (all rereads) with(passed sessions, after string) rereads {
	for _, id := range slices.Sorted(maps.Keys(passed)) {
		all = append(all, reread{Transaction: id, Label: passed[id].label, Prepared: passed[id].prepared, After: after})
	}
	return all
}

// update returns the rereads that still wait, and the cursors of those whose transaction has ended.
func (all rereads) update(open sessions) (left rereads, due []string) {
	for _, r := range all {
		left = left.with(sessions{r.Transaction: r.session()}.continuing(open), r.After)
		if _, isOpen := open[r.Transaction]; !isOpen {
			due = append(due, r.After)
		}
	}
	return left, due
}
