package queue

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// labelFor is how long one step may go on working out keys and fields, while other jobs wait.
const labelFor = time.Second

// Copy stores copies of a step's originals, or of as many as the quotas have
// room for, each with the history given. A copy goes through the devices ahead
// of the queue if its original did. With room for none it returns [devices.ErrFull].
func (q *Queue) Copy(ctx context.Context, step repository.Step, originals []repository.Original, history string) error {
	return q.copy(ctx, step, originals, history, func(ctx context.Context, i int, e *entrant) (party, error) {
		e.arrival.Ahead = originals[i].Ahead
		return q.bringToQueue(ctx, e)
	})
}

// copy has ready make each copy, by its original's place, into what is to be stored.
func (q *Queue) copy(ctx context.Context, step repository.Step, originals []repository.Original, history string, ready func(context.Context, int, *entrant) (party, error)) error {
	volumes := make([]repository.Volume, len(originals))
	for i, o := range originals {
		volumes[i] = repository.Volume{Messages: 1, Bytes: int64(len(o.Body))}
	}
	room, err := q.roomFor(ctx, volumes)
	if err != nil {
		return q.wordFull(err)
	}
	ctx, usage := q.Budget.IntakeProducts.Open(ctx)
	defer usage.Release()
	var parties []party
	began := time.Now()
	for i, o := range originals[:room] {
		if i > 0 && (time.Since(began) > labelFor || usage.Full()) {
			break
		}
		m := devices.NewMessage(o.Body)
		m.TraceID, m.Key, m.Meta, m.Restricted = hex.EncodeToString(o.TraceID[:]), o.Key, record.DecodeMeta(o.Meta), o.Restricted
		e := q.enter("", m)
		e.arrival.Parent, e.arrival.History = o.ID, history
		p, err := ready(ctx, i, e)
		if err != nil {
			return err
		}
		parties, volumes[i] = append(parties, p), p.volume()
	}
	// A split may have made more of them than there is room for.
	if room, err = q.roomFor(ctx, volumes[:len(parties)]); err != nil {
		return q.wordFull(err)
	}
	if room < len(originals) {
		step = step.Before(originals[room].ID)
	}
	copies := slices.Concat(parties[:room]...)
	for err = repository.ErrRaced; errors.Is(err, repository.ErrRaced); {
		var s *shipment
		if s, err = q.ship(ctx, copies); err != nil {
			return err
		}
		s.intake.Quota, s.intake.ServerQuota, s.intake.Alone = q.line.quota(), q.Server.quota(), room == 1
		err = q.DB.StoreCopies(ctx, step, &s.intake)
		if len(copies) > 0 {
			s.ended(err)
		}
	}
	return q.wordFull(err)
}

// roomFor returns how many of the volumes fit the quotas now. One always fits where nothing waits.
func (q *Queue) roomFor(ctx context.Context, volumes []repository.Volume) (int, error) {
	for _, l := range []*Line{q.line, q.Server} {
		if !l.quota().Applies() {
			continue
		}
		waiting, err := q.DB.Waiting(ctx, l.scope)
		if err != nil {
			return 0, err
		}
		n := fitting(l.quota(), waiting, volumes)
		if n == 0 && len(volumes) > 0 {
			return 0, repository.FullError{Queue: l.scope}
		}
		volumes = volumes[:n]
	}
	return len(volumes), nil
}
