package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// storeAll stores the parties in order, up to the first that it cannot, and returns how many it has stored.
func (q *Queue) storeAll(ctx context.Context, from Sender, came time.Time, parties []party) (stored int, err error) {
	for stored < len(parties) && err == nil {
		rest := parties[stored:]
		n, size := 1, rest[0].size()
		for ; n < len(rest) && size+rest[n].size() <= sharedBytes; n++ {
			size += rest[n].size()
		}
		n, err = q.admit(ctx, from, came, rest[:n])
		stored += n
	}
	return stored, err
}

// admit stores as many of the parties as the quotas allow, and returns how many that was.
func (q *Queue) admit(ctx context.Context, from Sender, came time.Time, parties []party) (stored int, err error) {
	err = repository.FullError{Queue: q.ID}
	if !q.Server.empty() {
		err = repository.FullError{Queue: repository.Server}
	} else if q.line.empty() {
		// A shared commit is refused for the sake of any of its callers, so each then tries by itself.
		if err = q.store(ctx, parties, true); isFull(err) && !from.Patient {
			err = q.store(ctx, parties, false)
		}
	}
	if err == nil {
		return len(parties), nil
	}
	if !isFull(err) || !from.Patient {
		return 0, q.wordFull(err)
	}
	return q.queueUp(ctx, came, parties, err)
}

// queueUp stores the parties as room comes, waiting in the line of the quota
// that last refused them. It waits in one line at a time: a sender that kept
// the queue's turn while the server is full would stop the hand-overs that make room.
func (q *Queue) queueUp(ctx context.Context, came time.Time, parties []party, refusal error) (stored int, err error) {
	volumes := make([]repository.Volume, len(parties))
	for i, p := range parties {
		volumes[i] = p.volume()
	}
	line := q.lineOf(refusal)
	me := line.join(came)
	defer func() { line.leave(me) }()
	send := func(n int) error {
		for _, l := range []*Line{q.line, q.Server} {
			if l.hasEarlier(came) {
				return repository.FullError{Queue: l.scope}
			}
		}
		err := q.store(ctx, parties[stored:stored+n], false)
		if err == nil {
			stored += n
		}
		return err
	}
	for stored < len(parties) && err == nil {
		if err = me.await(ctx); err == nil {
			err = line.whenRoom(ctx, volumes[stored:], send)
		}
		if isFull(err) {
			// The new place is taken before the old is left, so that no later sender slips between.
			next := q.lineOf(err)
			place := next.join(came)
			line.leave(me)
			line, me, err = next, place, nil
		}
	}
	return stored, err
}

// lineOf returns the line at the quota that refused a sender.
func (q *Queue) lineOf(refusal error) *Line {
	if errors.Is(refusal, repository.FullError{Queue: repository.Server}) {
		return q.Server
	}
	return q.line
}

func isFull(err error) bool { return errors.As(err, new(repository.FullError)) }

// wordFull names the quota that an error is about, and passes any other on.
func (q *Queue) wordFull(err error) error {
	full, ok := errors.AsType[repository.FullError](err)
	switch {
	case !ok:
		return err
	case full.Queue == repository.Server:
		return fmt.Errorf("%w: the server has reached its quota", devices.ErrFull)
	}
	return fmt.Errorf("%w: %s", devices.ErrFull, fullReason(q.known(full.Queue)))
}

// A delivery is one caller's part of a commit.
type delivery struct {
	parties []party
	err     error
}

// store returns when the parties are durable, a quota refuses them, or ctx has
// ended. In that last case they may still be stored, by a commit that is under way.
func (q *Queue) store(ctx context.Context, parties []party, shared bool) error {
	entrants := slices.Concat(parties...)
	for failures := 1; ; failures++ {
		d := &delivery{parties: parties}
		done := make(chan struct{})
		q.storing.Go(func() {
			defer close(done)
			if shared {
				q.intake.do(d, entrants.size())
			} else {
				q.intake.commit([]*delivery{d})
			}
		})
		select {
		case <-done:
		case <-ctx.Done():
			return fmt.Errorf("the database has not confirmed the message: %w", context.Cause(ctx))
		}
		if d.err == nil || isFull(d.err) {
			return d.err
		}
		if !backoff.Sleep(ctx, databaseWait(failures)) {
			return fmt.Errorf("the database did not take the message: %s", repository.Cause(d.err))
		}
		for _, e := range entrants {
			e.arrival.InDoubt = true
		}
	}
}

// commit stores the deliveries together.
func (q *Queue) commit(ctx context.Context, deliveries []*delivery) {
	var parties []party
	for _, d := range deliveries {
		parties = append(parties, d.parties...)
	}
	err := repository.ErrRaced
	for errors.Is(err, repository.ErrRaced) {
		var s *shipment
		if s, err = q.ship(ctx, slices.Concat(parties...)); err == nil {
			s.intake.Quota, s.intake.ServerQuota, s.intake.Alone = q.line.quota(), q.Server.quota(), len(parties) == 1
			err = q.DB.Store(ctx, &s.intake)
			s.ended(err)
		}
	}
	if err == nil {
		q.Trouble(nil)
	} else if !isFull(err) {
		q.noteDatabase(err)
	}
	for _, d := range deliveries {
		d.err = err
	}
}
