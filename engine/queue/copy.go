package queue

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// labelFor is how long one step may go on working out keys and fields, while other jobs wait.
const labelFor = time.Second

// Copy stores copies of a step's originals, or of as many as the quotas have
// room for, each with the history given. With room for none it returns
// [devices.ErrFull]. It never waits.
func (q *Queue) Copy(ctx context.Context, step repository.Step, originals []repository.Original, history string) error {
	return q.copy(ctx, step, originals, history, func(int, *entrant) {})
}

// copy lets adjust change each copy, by its original's place, before it is stored.
func (q *Queue) copy(ctx context.Context, step repository.Step, originals []repository.Original, history string, adjust func(int, *entrant)) error {
	room, err := q.roomFor(ctx, originals)
	if err != nil {
		return q.wordFull(err)
	}
	var copies []*entrant
	began := time.Now()
	for i, o := range originals {
		if i == room || i > 0 && time.Since(began) > labelFor {
			step = step.Before(o.ID)
			break
		}
		m := devices.NewMessage(o.Body)
		m.TraceID, m.Key, m.Meta = hex.EncodeToString(o.TraceID[:]), o.Key, record.DecodeMeta(o.Meta)
		e := q.enter("", m)
		e.arrival.Parent, e.arrival.History = o.ID, history
		if err := q.label(ctx, e); err != nil {
			return err
		}
		adjust(i, e)
		copies = append(copies, e)
	}
	for err = repository.ErrRaced; errors.Is(err, repository.ErrRaced); {
		var s *shipment
		if s, err = q.ship(ctx, copies); err != nil {
			return err
		}
		s.intake.Quota, s.intake.ServerQuota, s.intake.Alone = q.line.quota(), q.Server.quota(), len(copies) == 1
		if err = q.DB.StoreCopies(ctx, step, &s.intake); len(copies) > 0 {
			s.ended(err)
		}
	}
	return q.wordFull(err)
}

// roomFor returns how many of the originals fit the quotas now. One always fits where nothing waits.
func (q *Queue) roomFor(ctx context.Context, originals []repository.Original) (int, error) {
	volumes := make([]repository.Volume, len(originals))
	for i, o := range originals {
		volumes[i] = repository.Volume{Messages: 1, Bytes: int64(len(o.Body))}
	}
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
