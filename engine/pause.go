package engine

import (
	"cmp"
	"context"

	"github.com/sluice-engine/sluice/engine/config"
)

const maxNote = 1000

// Pause stops the queue's processing on every node, until [Queue.Resume]. The
// queue still takes messages in, and those in flight finish.
func (q *Queue) Pause(ctx context.Context, by, reason string) error {
	if err := checkNote(reason); err != nil {
		return err
	}
	err := q.changed(q.engine.db.Pause(ctx, q.queue.ID, by, reason))
	return announce(q.queue.Log, err, "the queue was paused", "queue.paused", "by", by, "note", reason)
}

// Resume ends the queue's pause.
func (q *Queue) Resume(ctx context.Context) error {
	return announce(q.queue.Log, q.changed(q.engine.db.Resume(ctx, q.queue.ID)), "the queue was resumed", "queue.resumed")
}

// PauseKey stops the processing of one key's messages, until [Queue.ResumeKey].
// The other keys pass them. The key need not have a message yet.
func (q *Queue) PauseKey(ctx context.Context, key, by, reason string) error {
	if err := cmp.Or(checkKey(key), checkNote(reason)); err != nil {
		return err
	}
	if q.queue.Settings.Mode == config.Synchronous {
		return refuse(ErrInvalid, "a synchronous queue has nowhere to keep a paused key's messages; pause the whole queue")
	}
	return q.changed(q.engine.db.PauseKey(ctx, q.queue.ID, key, by, reason))
}

// ResumeKey ends a key's pause.
func (q *Queue) ResumeKey(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return q.changed(q.engine.db.ResumeKey(ctx, q.queue.ID, key))
}

func checkKey(key string) error {
	if key == "" {
		return refuse(ErrInvalid, "say which key; messages without one can only be paused with their queue")
	}
	return nil
}

func (q *Queue) changed(revision int64, err error) error {
	q.queue.Notice(revision)
	return unavailable(err)
}

func checkNote(note string) error {
	if len(note) > maxNote {
		return refuse(ErrInvalid, "a reason or note holds at most %d bytes, and this one has %d", maxNote, len(note))
	}
	return nil
}
