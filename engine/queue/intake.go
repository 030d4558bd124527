package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

var errBehind = errors.New("an earlier message of its key was not taken")

// A Sender is where emitted messages come from.
type Sender struct {
	// Source is the name under which the messages' source ids are remembered.
	Source string
	// Ahead senders' messages go through the devices ahead of the queue.
	Ahead bool
	// Parent is the stored message that set the sender off, or 0.
	Parent int64
	// Patient senders wait out a full quota, and a cancel in synchronous mode. Others are refused.
	Patient bool
}

// Emit is a [devices.Emit]. ctx bounds the waiting. In synchronous mode work
// bounds the devices, so that a sender's impatience does not cut a send short.
func (q *Queue) Emit(ctx, work context.Context, from Sender, messages []*devices.Message) []devices.Verdict {
	came := time.Now()
	verdicts := make([]devices.Verdict, len(messages))
	var parties []party
	var places []int
	stopped := map[string]bool{}
	for i, m := range messages {
		key := m.Key
		if stopped[key] {
			verdicts[i].Err = errBehind
			continue
		}
		p, err := q.prepare(ctx, from, m)
		if err != nil {
			verdicts[i].Err, stopped[key] = err, key != ""
			continue
		}
		if len(p) > 0 {
			parties, places = append(parties, p), append(places, i)
		}
	}

	var errs []error
	if q.Settings.Mode == config.Synchronous {
		errs = q.processNow(ctx, work, from, parties)
	} else {
		errs = q.storeAll(ctx, from, came, parties)
	}
	for n, i := range places {
		if verdicts[i].Err = errs[n]; errs[n] == nil {
			verdicts[i] = parties[n][0].verdict
		}
	}
	return verdicts
}

// storeAll stores the parties in order, up to the first that it cannot.
func (q *Queue) storeAll(ctx context.Context, from Sender, came time.Time, parties []party) []error {
	errs := make([]error, 0, len(parties))
	for len(errs) < len(parties) {
		rest := parties[len(errs):]
		n, size := 1, rest[0].size()
		for ; n < len(rest) && size+rest[n].size() <= sharedBytes; n++ {
			size += rest[n].size()
		}
		n, err := q.admit(ctx, from, came, rest[:n])
		if errs = errs[:len(errs)+n]; err != nil {
			return append(errs, slices.Repeat([]error{err}, len(parties)-len(errs))...)
		}
	}
	return errs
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
	if !isFull(err) {
		q.Trouble(err)
	}
	for _, d := range deliveries {
		d.err = err
	}
}
