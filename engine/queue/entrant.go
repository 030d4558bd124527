package queue

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// Cancelled says that a device ahead of the queue cannot take a message now.
type Cancelled struct{ Device, Reason string }

func (c Cancelled) Error() string { return c.Device + ": " + c.Reason }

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
		Rule: q.rule, Restricted: m.Restricted, Progress: repository.Progress{State: repository.Queued, Since: now},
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
	return q.bringToQueue(ctx, e)
}

// bringToQueue takes an entrant through the devices ahead of the queue, if those are part of its way, and labels what comes of it.
func (q *Queue) bringToQueue(ctx context.Context, e *entrant) (party, error) {
	if !e.arrival.Ahead || q.Stage.Ahead == 0 {
		return party{e}, q.labelOrFail(ctx, e)
	}
	received, try := newParcel(e.message, e.arrival.Progress), &stage.Try{Message: e.message, Identity: q.identity(e)}
	q.Stage.RunAhead(ctx, try)
	switch try.State {
	case repository.Queued:
		return nil, Cancelled{try.Device, try.Reason}
	case repository.Processed:
		return q.enterParts(ctx, e, try)
	}
	sourceKey := e.message.Key
	fault, err := q.label(ctx, e)
	switch {
	case try.State != "":
		// Its labels are only a guess from a body that was not meant for them. A requeue makes them again, from the source's key.
		if e.arrival.Key == sourceKey || q.Settings.OrderBy == nil || !strings.Contains(q.Settings.OrderBy.String(), "$key") {
			e.arrival.Rule = repository.Unlabelled
		}
	case fault != "":
		q.Stage.Fail(try, q.Stage.Queue, fault)
	default:
		try.State = repository.Queued
	}
	e.arrival.Progress = q.progress(received, try)
	return party{e}, err
}

// enterParts returns the parts that take an entrant's place.
func (q *Queue) enterParts(ctx context.Context, whole *entrant, try *stage.Try) (party, error) {
	parts, history := make(party, len(try.Successors)), whole.arrival.History
	if q.keepsHistory(repository.Queued, 0) {
		history = record.Append(history, try.Steps...)
	}
	for i, part := range try.Successors {
		parts[i] = q.enter(whole.arrival.Source, part.Message)
		a := &parts[i].arrival
		a.History, a.Parent, a.Origin = history, whole.arrival.Parent, whole.arrival.Origin
		if err := q.labelOrFail(ctx, parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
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
