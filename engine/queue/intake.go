package queue

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// ErrTooLarge is the verdict on a body above the server's limit.
var ErrTooLarge = errors.New("the body is too large")

// An entrant is a message that is ready to be stored.
type entrant struct {
	arrival repository.Arrival
	message *devices.Message
	verdict devices.Verdict
}

// A delivery is one caller's part of a commit.
type delivery struct {
	entrants []*entrant
	err      error
}

// Emit is a [devices.Emit] for the named source. Without a source, the
// messages skip the devices ahead of the queue.
func (q *Queue) Emit(ctx context.Context, source string, messages []*devices.Message) []devices.Verdict {
	verdicts := make([]devices.Verdict, len(messages))
	var entrants []*entrant
	var places []int
	stopped := map[string]bool{}
	for i, m := range messages {
		key := m.Key
		if stopped[key] {
			verdicts[i].Err = errors.New("an earlier message of its key was not taken")
			continue
		}
		e, err := q.prepare(ctx, source, m)
		if err != nil {
			verdicts[i].Err, stopped[key] = err, key != ""
			continue
		}
		entrants, places = append(entrants, e), append(places, i)
	}

	var err error
	for len(entrants) > 0 {
		n, size := fit(entrants)
		if err == nil {
			err = q.store(ctx, entrants[:n], size)
		}
		for i, e := range entrants[:n] {
			if verdicts[places[i]].Err = err; err == nil {
				verdicts[places[i]] = e.verdict
			}
		}
		entrants, places = entrants[n:], places[n:]
	}
	return verdicts
}

// fit returns how many of the entrants go in one commit, and their size.
func fit(entrants []*entrant) (n, size int) {
	for _, e := range entrants {
		more := len(e.arrival.Body) + len(e.arrival.Meta) + int(e.arrival.Weight())
		if n > 0 && size+more > sharedBytes {
			break
		}
		n, size = n+1, size+more
	}
	return n, size
}

// prepare takes a new message up to the queue.
func (q *Queue) prepare(ctx context.Context, source string, m *devices.Message) (*entrant, error) {
	if size, limit := devices.Size(len(m.Body())), q.Stage.MaxBody; size > limit {
		return nil, devices.Permanent(fmt.Errorf("%w: it has %d bytes, and the limit is %s", ErrTooLarge, size, units.FormatSize(limit)))
	}
	now := time.Now().Truncate(time.Microsecond)
	e := &entrant{message: m, arrival: repository.Arrival{
		TraceID: traceID(m.TraceID, now), ReceivedAt: now, RememberUntil: now.Add(q.Remember),
		Source: source, SourceID: repository.Label(m.SourceID), Body: present(m.Body()), Meta: record.EncodeMeta(m.Meta),
	}}
	m.TraceID, m.SourceID = hex.EncodeToString(e.arrival.TraceID[:]), e.arrival.SourceID

	if source != "" && q.Stage.Ahead > 0 {
		received, try := newParcel(m, repository.Progress{}), &stage.Try{Message: m}
		if q.Stage.RunAhead(ctx, try); try.State == repository.Queued {
			return nil, fmt.Errorf("%s: %s", try.Device, try.Reason)
		}
		e.arrival.Progress = q.progress(received, try)
	}
	if e.arrival.State == "" {
		e.arrival.State = repository.Queued
	}
	return e, q.label(ctx, e)
}

// label works out the message's key and fields. One that gives an error or
// nothing is left unset, unless that is only because ctx ended.
func (q *Queue) label(ctx context.Context, e *entrant) error {
	m := e.message
	for name, field := range q.Settings.Fields {
		if value, ok, err := field.Value(ctx, m); ok && err == nil {
			if e.arrival.Fields == nil {
				e.arrival.Fields = make(map[string]string, len(q.Settings.Fields))
			}
			e.arrival.Fields[name] = repository.Label(q.Stage.Redactor.String(value.Data))
		}
	}
	m.Key = repository.Label(m.Key)
	e.arrival.Key = m.Key
	return ctx.Err()
}

// traceID keeps a trace id that the source brought. A new one begins with the
// time, so that its index grows at one end.
func traceID(given string, now time.Time) (id [16]byte) {
	if len(given) == 2*len(id) {
		if _, err := hex.Decode(id[:], []byte(given)); err == nil {
			return id
		}
	}
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMicro())<<12)
	_, _ = rand.Read(id[7:]) // it never fails
	return id
}

// store returns when the entrants are durable, or ctx has ended. After an
// error they may still be stored, and belong to the commit that is under way.
func (q *Queue) store(ctx context.Context, entrants []*entrant, size int) error {
	for failures := 1; ; failures++ {
		d := &delivery{entrants: entrants}
		done := make(chan struct{})
		q.storing.Go(func() {
			q.intake.do(d, size)
			close(done)
		})
		select {
		case <-done:
		case <-ctx.Done():
			return fmt.Errorf("the database has not confirmed the message: %w", context.Cause(ctx))
		}
		if d.err == nil {
			return nil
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
	var entrants []*entrant
	for _, d := range deliveries {
		entrants = append(entrants, d.entrants...)
	}
	dispatcher := q.dispatcher.Load()
	stored, err := q.DB.Store(ctx, q.ID, arrivals(entrants))
	q.Trouble(err)
	for _, d := range deliveries {
		d.err = err
	}
	if err != nil {
		q.Hint() // it may have landed all the same
		return
	}
	for i, e := range entrants {
		// What a second try finds stored is most likely its own first.
		e.verdict = devices.Verdict{ID: strconv.FormatInt(stored.IDs[i], 10), Duplicate: !stored.Fresh[i] && !e.arrival.InDoubt}
	}
	q.arrived(dispatcher, entrants, stored)
}

func arrivals(entrants []*entrant) []*repository.Arrival {
	all := make([]*repository.Arrival, len(entrants))
	for i, e := range entrants {
		all[i] = &e.arrival
	}
	return all
}

// arrived passes what a commit stored straight to d, which was dispatching
// before that commit began, so no other node can have processed any of it.
func (q *Queue) arrived(d *dispatcher, entrants []*entrant, stored *repository.Stored) {
	if d == nil || d != q.dispatcher.Load() {
		q.Hint()
		return
	}
	fresh := make([]*entry, 0, len(entrants))
	last := stored.Previous
	for i, e := range entrants {
		if !stored.Fresh[i] {
			continue
		}
		if last = stored.IDs[i]; e.arrival.State == repository.Queued {
			a := &e.arrival
			e.message.ID = strconv.FormatInt(last, 10)
			fresh = append(fresh, &entry{
				Ref:    repository.Ref{ID: last, Size: int32(len(a.Body)), MetaSize: int32(len(a.Meta)), Extra: a.Weight(), Key: a.Key},
				parcel: newParcel(e.message, a.Progress),
			})
		}
	}
	d.update(func() {
		d.announced = max(d.announced, stored.Revision)
		d.window.offer(stored.Previous, last, fresh, d.current() && !d.gated())
	})
}
