package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/repository"
)

// storePatience is how long a finished message of an impatient sender may take to be stored.
const storePatience = 10 * time.Second

// processNow is synchronous mode: each message is processed first, and stored
// only if it did not fail. Keys run side by side if the queue has the lanes.
func (e *emission) processNow(ctx, work context.Context, parties []party, places []int) {
	var rows [][]int
	rowOf := map[string]int{}
	for n, p := range parties {
		key := p[0].arrival.Key
		if e.strict() {
			key = "all"
		}
		row, known := rowOf[key]
		if !known || key == "" {
			row, rowOf[key], rows = len(rows), len(rows), append(rows, nil)
		}
		rows[row] = append(rows[row], n)
	}

	failed := make([]map[string]bool, len(rows))
	var running sync.WaitGroup
	for i, row := range rows {
		running.Go(func() {
			failed[i] = map[string]bool{}
			for _, n := range row {
				e.verdicts[places[n]] = e.processParty(ctx, work, parties[n], failed[i])
				parties[n] = nil // so that what its devices made can go
			}
		})
	}
	running.Wait()
	for _, keys := range failed {
		maps.Copy(e.failed, keys)
	}
}

// processParty processes a party's messages in order, up to the first that fails, and adds to failed the keys that must not go on.
func (e *emission) processParty(ctx, work context.Context, p party, failed map[string]bool) (verdict devices.Verdict) {
	work, usage := e.Budget.SynchronousProducts.Open(work)
	var err error
	var reach Reach
	for i, one := range p {
		key := one.arrival.Key
		if failed[key] || e.failed[key] {
			err = errBehind
		} else if err == nil {
			err = e.processOne(ctx, work, e.from, one, &reach)
			usage.Release()
		}
		if err != nil && key != "" {
			failed[key] = true
		}
		if i == 0 {
			verdict = one.verdict
		}
		p[i] = nil
	}
	if err != nil {
		return devices.Verdict{Err: reach.attach(err)}
	}
	if reply := verdict.Reply; reply != nil && len(e.verdicts) > 1 && devices.Size(len(reply.Body)) > budget.Small {
		reply.Body = nil
	}
	return verdict
}

func (q *Queue) processOne(ctx, work context.Context, from Sender, e *entrant, reach *Reach) error {
	a := &e.arrival
	names := slotNames(a.Key, a.SourceID, a.DedupKey)
	if err := q.slots.take(ctx, names); err != nil {
		return fmt.Errorf("no lane came free: %w", err)
	}
	defer q.slots.give(names)

	var done bool
	if err := q.persist(ctx, func() (err error) { done, err = q.screen(ctx, e); return err }); err != nil || done {
		return err
	}
	var next handover
	var reply devices.Reply
	defer func() { e.verdict.Reply = &reply }()
	if a.State == repository.Queued {
		p := newParcel(e.message, a.Progress)
		try, err := q.runNow(ctx, work, from, p, q.identity(e)+from.Content, reach)
		if err != nil {
			return err
		}
		if next, err = q.handover(work, try, 0, q.rule); err != nil {
			return err
		}
		a.Progress = q.progress(p, try)
	}
	reply = devices.Reply{Body: e.message.Body(), Filtered: a.State == repository.Filtered, Reason: a.Reason}
	if a.State == repository.Errored && e.message.Fault == "" {
		return q.giveBack(work, e)
	}

	// The devices have done their work, so this is worth finishing even if the sender has gone.
	if !from.Patient {
		var cancel context.CancelFunc
		work, cancel = context.WithTimeout(context.WithoutCancel(work), storePatience)
		defer cancel()
	}
	if next == nil {
		return q.store(work, []party{{e}}, true)
	}
	commit := func() error { return q.persist(work, func() error { return q.storeWith(work, e, next) }) }
	err := next.blocked()
	if err == nil {
		err = commit()
	}
	if full, ok := errors.AsType[repository.FullError](err); ok && from.Patient {
		defer q.stalls.note("A message is waiting to be handed over, because "+fullReason(q.known(full.Queue)), "")()
		return next.whenRoom(ctx, a.ReceivedAt, commit)
	}
	return q.wordFull(err)
}

// screen looks for the message's source id and business key. It reports true if the message is stored already.
func (q *Queue) screen(ctx context.Context, e *entrant) (stored bool, err error) {
	a, now := &e.arrival, time.Now()
	if a.SourceID != "" {
		id, err := q.DB.StoredCopy(ctx, q.ID, a.Source, a.Origin, a.SourceID, now)
		if err != nil {
			return false, err
		}
		if id != 0 {
			e.verdict = devices.Verdict{ID: fmt.Sprint(id), Duplicate: true}
			q.Totals.Duplicates.Add(1)
			return true, nil
		}
	}
	if a.DedupKey != "" && a.State == repository.Queued && a.Source != repository.CopySource {
		claimed, err := q.claimed(ctx, []string{a.DedupKey}, now)
		if err != nil {
			return false, err
		}
		if first, taken := claimed[a.DedupKey]; taken {
			a.Progress = q.duplicate(e, first)
		}
	}
	return false, nil
}

// runNow takes a message through the stage, and waits here for its retries.
func (q *Queue) runNow(ctx, work context.Context, from Sender, p *parcel, identity string, reach *Reach) (*stage.Try, error) {
	try := p.begin(q.Stage)
	try.Identity = identity
	moved := func() {}
	defer func() { moved() }()
	for {
		if err := q.clearToStart(ctx); err != nil {
			return nil, err
		}
		q.Stage.Run(work, try)
		reach.add(q.Stage, try)
		if try.RefuseDelay(); try.State != repository.Queued {
			return try, nil
		}
		moved()
		moved = q.stalls.note(fmt.Sprintf("A message is retrying the device %s after attempt %d; the next try is at %s",
			try.Device, try.Message.Attempt, clock(try.DueAt)), try.Reason)
		if try.Cancels > 0 && !from.Patient || !backoff.Sleep(ctx, time.Until(try.DueAt)) {
			return nil, fmt.Errorf("the device %s cannot take the message now: %s", try.Device, try.Reason)
		}
		p.note(try)
	}
}

// clearToStart waits out the throttle, and fails if the queue is paused or disabled.
func (q *Queue) clearToStart(ctx context.Context) error {
	for ctx.Err() == nil {
		var paused bool
		if err := q.persist(ctx, func() (err error) { paused, err = q.paused(ctx); return err }); err != nil {
			return err
		}
		now := time.Now()
		r := q.timetable.at(now)
		switch {
		case paused:
			return errors.New("the queue is paused")
		case r.disabled:
			return errors.New("the queue is disabled")
		case r.gap == 0:
			return nil
		}
		if claimed, again := q.pacer.claim(now, r.gap); !claimed {
			backoff.Sleep(ctx, min(time.Until(earlier(again, r.until)), time.Second))
		} else if q.start(ctx, r.gap) == nil {
			return nil
		} else {
			backoff.Sleep(ctx, databaseWait(3))
		}
	}
	return fmt.Errorf("the message's turn did not come: %w", context.Cause(ctx))
}

// paused asks the database only where this node's dispatcher cannot tell.
func (q *Queue) paused(ctx context.Context) (bool, error) {
	if d := q.dispatcher.Load(); d != nil {
		d.mu.Lock()
		current, paused := d.current(), d.control.Paused
		d.mu.Unlock()
		if current {
			return paused, nil
		}
	}
	return q.DB.Paused(ctx, q.ID)
}

// giveBack counts and logs a failure, and returns it for the source.
func (q *Queue) giveBack(ctx context.Context, e *entrant) error {
	q.meter.returned(&e.arrival)
	q.Trouble(q.DB.CountReturn(ctx, q.ID))
	q.Log.Warn("a message failed, and goes back to its source", "event", "message.returned", "source_id", e.arrival.SourceID, "at", e.arrival.Device, "reason", e.arrival.Reason)
	return devices.Permanent(fmt.Errorf("%w at the device %s: %s", devices.ErrFailed, e.arrival.Device, e.arrival.Reason))
}

// storeWith stores a finished message and its successors in one commit.
func (q *Queue) storeWith(ctx context.Context, e *entrant, next handover) error {
	own, err := q.ship(ctx, party{e})
	if err != nil {
		return err
	}
	shipments, intakes, err := shipAll(ctx, next)
	if err != nil {
		return err
	}
	err = q.DB.Store(ctx, &own.intake, intakes...)
	for _, s := range append(shipments, own) {
		s.ended(err)
	}
	if err == nil {
		for target, p := range next {
			q.meter.passed(target.ID, len(p))
		}
	}
	if errors.Is(err, repository.ErrStale) {
		return q.store(ctx, []party{{e}}, true) // which stores nothing, and finds its id
	}
	e.arrival.InDoubt = e.arrival.InDoubt || err != nil && !isFull(err)
	return err
}

// persist uses the database until that works, a quota refuses it, or ctx ends.
func (q *Queue) persist(ctx context.Context, use func() error) error {
	for failures := 1; ; failures++ {
		err := use()
		if err == nil || isFull(err) {
			return err
		}
		if ctx.Err() == nil && !errors.Is(err, repository.ErrRaced) {
			q.noteDatabase(err)
		}
		if !backoff.Sleep(ctx, databaseWait(failures)) {
			return fmt.Errorf("the database did not answer: %s", repository.Cause(err))
		}
	}
}
