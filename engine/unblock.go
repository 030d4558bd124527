package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// The outcomes, in a history, of an operator's [Engine.RetryNow] and [Engine.ErrorNow].
const (
	Retried = "retry"
	Errored = "error"
)

// grantWait is how long an operator waits for the queue's owner.
const grantWait = 2 * time.Second

// A Push is an operator's request to move one message along.
type Push struct {
	// By and Note go in the message's history.
	By, Note string
	// Attempts, unless 0, is how many tries the operator saw. A retry does nothing
	// once there have been more, so the same one sent twice counts once.
	Attempts int32
}

// Pushed is how a message stands after a [Push].
type Pushed struct {
	State repository.State
	// Pending says that the request is stored, and takes effect when the try in
	// flight has ended, or when the queue has an owner.
	Pending bool
}

// retries reports whether a message has been tried, and keeps its place for another try.
func retries(m *repository.Summary) bool { return m.State == repository.Queued && !m.DueAt.IsZero() }

// RetryNow ends the wait of a message that is delayed, or waits for a retry.
// It still keeps to its queue's order, pauses and throttle, but not to the pace of retries while a partner is down.
func (e *Engine) RetryNow(ctx context.Context, id string, p Push) (Pushed, error) {
	q, m, err := e.pushable(ctx, id, p)
	switch {
	case err != nil:
		return Pushed{}, err
	case !m.State.Waits() && m.Attempts > 0 && (p.Attempts != 0 || m.State == repository.Processed):
		return Pushed{State: m.State}, nil
	case !m.State.Waits():
		return Pushed{}, refuse(ErrInvalid, "message %d is %s, so it waits for no try; requeue it instead", m.ID, m.State)
	case m.DueAt.IsZero(), p.Attempts != 0 && p.Attempts != m.Attempts:
		return Pushed{State: m.State}, nil
	}
	w := repository.Wish{Message: m.ID, Kind: repository.WishRetry, Attempts: m.Attempts}
	if steps := record.Steps(m.History); len(steps) == 0 || steps[len(steps)-1].Outcome != Retried {
		w.Entry = p.entry(Retried)
	}
	return q.wish(ctx, w)
}

// ErrorNow makes an error of a queued message, to which the queue's on_error then applies.
// A try in flight ends first, and if that gets the message through, it is not errored.
func (e *Engine) ErrorNow(ctx context.Context, id string, p Push) (Pushed, error) {
	q, m, err := e.pushable(ctx, id, p)
	switch {
	case err != nil:
		return Pushed{}, err
	case m.State == repository.Errored:
		return Pushed{State: m.State}, nil
	case m.State != repository.Queued:
		return Pushed{}, refuse(ErrInvalid, "message %d is %s, and only a queued message can be errored", m.ID, m.State)
	}
	return q.wish(ctx, repository.Wish{Message: m.ID, Kind: repository.WishError, By: p.By, Entry: p.entry(Errored), Erases: q.ErroringErases()})
}

// ErrorsHold reports whether an error stops the later messages of its key.
func (q *Queue) ErrorsHold() bool { return q.queue.Settings.OnError == config.OnErrorHold }

// ErroringErases reports whether the queue keeps no body of an errored message.
func (q *Queue) ErroringErases() bool { return q.erases(repository.Errored) }

// Skip shelves a message that is retrying or errored, so that those behind it
// go on. A try in flight ends first, and if that gets the message through, it is not shelved.
func (e *Engine) Skip(ctx context.Context, id string, p Push) (Pushed, error) {
	q, m, err := e.pushable(ctx, id, p)
	switch {
	case err != nil:
		return Pushed{}, err
	case m.State == repository.Shelved:
		return Pushed{State: m.State}, nil
	case m.State == repository.Queued && !retries(&m.Summary):
		return Pushed{}, refuse(ErrInvalid, "message %d is not retrying, and only one that is, or an error, can be skipped", m.ID)
	case m.State != repository.Queued && m.State != repository.Errored:
		return Pushed{}, refuse(ErrInvalid, "message %d is %s, so it blocks nothing", m.ID, m.State)
	}
	return q.wish(ctx, repository.Wish{Message: m.ID, Kind: repository.WishSkip, Entry: p.entry(string(repository.Shelve)), Erases: q.erases(repository.Shelved)})
}

func (p Push) entry(outcome string) string {
	return record.Append("", record.Step{Outcome: outcome, Reason: p.Note, By: p.By, At: record.At(time.Now())})
}

func (e *Engine) pushable(ctx context.Context, id string, p Push) (*Queue, *repository.Detail, error) {
	if err := checkNote(p.Note); err != nil {
		return nil, nil, err
	}
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, nil, missing(err, "message", id)
	}
	q, err := e.FindQueue(ctx, d.Channel, d.Queue)
	if err == nil {
		err = q.CheckLoaded()
	}
	return q, &d, err
}

// wish leaves a request for the queue's owner, and waits a moment for it to be granted.
func (q *Queue) wish(ctx context.Context, w repository.Wish) (pushed Pushed, err error) {
	db := q.engine.db
	if err := q.changed(db.AddWish(ctx, q.queue.ID, w)); err != nil {
		return pushed, err
	}
	waiting, cancel := context.WithTimeout(ctx, grantWait)
	defer cancel()
	pushed.Pending = true
	for n := 1; pushed.Pending && backoff.Sleep(waiting, backoff.Policy{Initial: 5 * time.Millisecond, Max: 200 * time.Millisecond}.Wait(n)); n++ {
		kind, err := db.Wished(ctx, q.queue.ID, w.Message)
		if err != nil {
			return pushed, unavailable(err)
		}
		pushed.Pending = kind != repository.NoWish
	}
	d, err := db.Message(ctx, w.Message)
	pushed.State = d.State
	return pushed, unavailable(err)
}
