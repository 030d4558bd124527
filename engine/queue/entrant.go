package queue

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// An entrant is a message that is ready to be stored.
type entrant struct {
	arrival repository.Arrival
	message *devices.Message
	verdict devices.Verdict
}

// A party is what one emitted message has become: itself, its parts, or
// nothing if it only set off a fetcher. It is stored whole or not at all.
type party []*entrant

func (p party) size() (size int) {
	for _, e := range p {
		size += len(e.arrival.Body) + len(e.arrival.Meta) + int(e.arrival.Weight())
	}
	return size
}

func (p party) volume() (v repository.Volume) {
	for _, e := range p {
		v = v.Plus(e.arrival.Volume())
	}
	return v
}

// enter notes a message as it is received.
func (q *Queue) enter(source string, m *devices.Message) *entrant {
	now := time.Now().Truncate(time.Microsecond)
	e := &entrant{message: m, arrival: repository.Arrival{
		TraceID: traceID(m.TraceID, now), ReceivedAt: now, RememberUntil: now.Add(q.Remember),
		Source: source, SourceID: repository.Label(m.SourceID), Body: present(m.Body()), Meta: record.EncodeMeta(m.Meta),
		Progress: repository.Progress{State: repository.Queued, Since: now},
	}}
	m.TraceID, m.SourceID = hex.EncodeToString(e.arrival.TraceID[:]), e.arrival.SourceID
	return e
}

// prepare takes a new message up to the queue.
func (q *Queue) prepare(ctx context.Context, from Sender, m *devices.Message) (party, error) {
	if size, limit := devices.Size(len(m.Body())), q.Stage.MaxBody; size > limit {
		q.Log.Warn("a message is too large, and stays with its source", "source_id", repository.Label(m.SourceID), "bytes", int64(size))
		return nil, devices.Permanent(fmt.Errorf("%w: it has %d bytes, and the limit is %s", devices.ErrTooLarge, size, units.FormatSize(limit)))
	}
	if m.TraceID != "" && m.SourceID == "" {
		// Without a source id, a store that is sent again is known by its trace id and time, which others could share.
		m.SourceID = rand.Text()
	}
	e := q.enter(from.Source, m)
	if e.arrival.Ahead, e.arrival.Parent = from.Ahead, from.Parent; !from.Ahead || q.Stage.Ahead == 0 {
		return party{e}, q.label(ctx, e)
	}

	received, try := newParcel(m, e.arrival.Progress), &stage.Try{Message: m, Identity: q.identity(e)}
	q.Stage.RunAhead(ctx, try)
	switch try.State {
	case repository.Queued:
		return nil, fmt.Errorf("%s: %s", try.Device, try.Reason)
	case repository.Processed:
		parts, history := make(party, len(try.Successors)), ""
		if q.keepsHistory(repository.Queued, 0) {
			history = record.Append("", try.Steps...)
		}
		for i, part := range try.Successors {
			parts[i] = q.enter(from.Source, part.Message)
			parts[i].arrival.History, parts[i].arrival.Parent = history, from.Parent
			if err := q.label(ctx, parts[i]); err != nil {
				return nil, err
			}
		}
		return parts, nil
	case "":
		try.State = repository.Queued
	}
	err := q.label(ctx, e)
	e.arrival.Progress = q.progress(received, try)
	return party{e}, err
}

// identity is what the idempotency keys of a message that is not stored yet come from.
func (q *Queue) identity(e *entrant) string {
	if e.arrival.SourceID == "" {
		return e.message.TraceID + "/" + rand.Text()
	}
	return q.Address() + "/" + e.arrival.Source + "/" + e.arrival.SourceID
}

// label works out the message's key, fields and business key. One that gives
// an error or nothing is left unset, unless that is only because ctx ended.
func (q *Queue) label(ctx context.Context, e *entrant) error {
	m, a, settings := e.message, &e.arrival, &q.Settings
	evaluate := func(x devices.Expression) (string, bool) {
		value, ok, err := x.Value(ctx, m)
		if !ok || err != nil {
			return "", false
		}
		return repository.Label(q.Stage.Redactor.String(value.Data)), true
	}
	if settings.OrderBy != nil {
		m.Key, _ = evaluate(settings.OrderBy)
	}
	m.Key = repository.Label(m.Key)
	a.Key = m.Key
	if len(settings.Fields) > 0 {
		a.Fields = make(map[string]string, len(settings.Fields))
	}
	for name, field := range settings.Fields {
		if value, ok := evaluate(field); ok {
			a.Fields[name] = value
		}
	}
	if dedup := settings.Dedup; dedup != nil {
		a.DedupKey, _ = evaluate(dedup.Key)
		a.DedupUntil = a.ReceivedAt.Add(dedup.Window)
	}
	return ctx.Err()
}

// traceID keeps a trace id that the message has. A new one begins with the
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
