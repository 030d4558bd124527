package operate

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/repository/messages"
)

const maxNote = 1000

// Pause stops the queue's processing on every node, until [Queue.Resume]. The
// queue still takes messages in, and those in flight finish.
func (q *Queue) Pause(ctx context.Context, by, reason string) error {
	if err := checkNote(reason); err != nil {
		return err
	}
	revision, err := messages.Pause(ctx, q.db, q.ID, by, reason)
	if revision == 0 {
		return unchanged(ctx, err, "the queue was already paused")
	}
	err = q.noteRevision(revision, err)
	return logSuccess(q.log(), err, "the queue was paused", "queue.paused", "by", by, "note", reason)
}

// Resume ends the queue's pause.
func (q *Queue) Resume(ctx context.Context) error {
	revision, err := messages.Resume(ctx, q.db, q.ID)
	if revision == 0 {
		return unchanged(ctx, err, "the queue was not paused")
	}
	err = q.noteRevision(revision, err)
	return logSuccess(q.log(), err, "the queue was resumed", "queue.resumed")
}

// PauseKey stops the processing of one key's messages, until [Queue.ResumeKey].
// The other keys pass them. The key need not have a message yet.
func (q *Queue) PauseKey(ctx context.Context, key, by, reason string) error {
	if err := cmp.Or(checkKey(key), checkNote(reason)); err != nil {
		return err
	}
	if q.Config().Mode == config.Synchronous {
		return errs.New(errs.ErrInvalid, "a synchronous queue has nowhere to keep a paused key's messages; pause the whole queue")
	}
	revision, err := messages.PauseKey(ctx, q.db, q.ID, key, by, reason)
	if revision == 0 {
		return unchanged(ctx, err, "the key was already paused")
	}
	return q.noteRevision(revision, err)
}

// ResumeKey ends a key's pause.
func (q *Queue) ResumeKey(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	revision, err := messages.ResumeKey(ctx, q.db, q.ID, key)
	if revision == 0 {
		return unchanged(ctx, err, "the key was not paused")
	}
	return q.noteRevision(revision, err)
}

func checkKey(key string) error {
	if key == "" {
		return errs.New(errs.ErrInvalid, "say which key; messages without one can only be paused with their queue")
	}
	return nil
}

func (q *Queue) log() *slog.Logger {
	if q.Loaded != nil {
		return q.Loaded.Log
	}
	return q.engine.Options().Log.With("channel", q.Channel, "device", q.Name)
}

// noteRevision takes the results of a change to the queue. It gives the new revision to this node's dispatcher,
// which then need not wait for the database's notification.
func (q *Queue) noteRevision(revision int64, err error) error {
	if q.Loaded != nil {
		q.Loaded.NoteRevision(revision)
	}
	return errs.Database(err)
}

func checkNote(note string) error {
	if len(note) > maxNote {
		return errs.New(errs.ErrInvalid, "a reason or note holds at most %d bytes, and this one has %d", maxNote, len(note))
	}
	return nil
}
