package queue

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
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
		Restricted: m.Restricted, Progress: repository.Progress{State: repository.Queued, Since: now},
	}}
	m.TraceID, m.SourceID = hex.EncodeToString(e.arrival.TraceID[:]), e.arrival.SourceID
	return e
}

// prepare takes a new message up to the queue.
func (q *Queue) prepare(ctx context.Context, from Sender, m *devices.Message) (party, error) {
	if err := q.Stage.CheckSize(m); err != nil {
		q.Log.Warn("a message is too large, and stays with its source", "source_id", repository.Label(m.SourceID), "bytes", int64(len(m.Body())))
		return nil, err
	}
	if m.TraceID != "" && m.SourceID == "" {
		// Without a source id, a store that is sent again is known by its trace id and time, which others could share.
		m.SourceID = rand.Text()
	}
	e := q.enter(from.Source, m)
	e.arrival.Ahead, e.arrival.Parent = from.Ahead, from.Parent
	e.arrival.Origin = repository.Origin{Name: repository.Label(m.Origin.Name), Moved: m.Origin.Moved}
	if m.Fault != "" {
		q.reject(e, from.Source)
		return party{e}, nil
	}
	if !from.Ahead || q.Stage.Ahead == 0 {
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
			parts[i].arrival.Origin = e.arrival.Origin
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

// reject errors a message that only reports its source's fault. It keeps no body, so it cannot be requeued.
func (q *Queue) reject(e *entrant, source string) {
	m := e.message
	m.Key = repository.Label(m.Key)
	t := &stage.Try{Message: m}
	q.Stage.Fail(t, q.Stage.IDs.Name(source), m.Fault)
	e.arrival.Key = m.Key
	e.arrival.Progress = q.progress(newParcel(m, e.arrival.Progress), t)
	e.arrival.Erases = true
}

// identity is what the idempotency keys of a message that is not stored yet come from.
func (q *Queue) identity(e *entrant) string {
	if e.arrival.SourceID == "" {
		return e.message.TraceID + "/" + rand.Text()
	}
	return stage.SourceIdentity(q.Stage.IDs.Address(q.Stage.Channel, q.Stage.Queue), e.arrival.Source, e.arrival.SourceID)
}

// label notes the message's key, fields and business key. It fails if ctx has ended, which may have left some unset.
func (q *Queue) label(ctx context.Context, e *entrant) error {
	a := &e.arrival
	a.Fields, a.DedupKey = Label(ctx, &q.Settings, e.message)
	if a.Key = e.message.Key; q.Settings.Dedup != nil {
		a.DedupUntil = a.ReceivedAt.Add(q.Settings.Dedup.Window)
	}
	return ctx.Err()
}

// Label gives a message the key that it has in a queue, and returns its fields
// and business key there. One that gives an error or nothing is left unset.
func Label(ctx context.Context, settings *config.Queue, m *devices.Message) (fields map[string]string, dedupKey string) {
	evaluate := func(x devices.Expression) (string, bool) {
		value, ok, err := x.Value(ctx, m)
		if !ok || err != nil {
			return "", false
		}
		return repository.Label(value.Data), true
	}
	if settings.OrderBy != nil {
		m.Key, _ = evaluate(settings.OrderBy)
	}
	m.Key = repository.Label(m.Key)
	if len(settings.Fields) > 0 {
		fields = make(map[string]string, len(settings.Fields))
	}
	for name, field := range settings.Fields {
		if value, ok := evaluate(field); ok {
			fields[name] = value
		}
	}
	if settings.Dedup != nil {
		dedupKey, _ = evaluate(settings.Dedup.Key)
	}
	return fields, dedupKey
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
