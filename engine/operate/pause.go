package operate

import (
	"context"
	"log/slog"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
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
// Spaces around it are dropped, unless a message or a pause has the key with them.
func (q *Queue) PauseKey(ctx context.Context, key, by, reason string) error {
	if err := checkNote(reason); err != nil {
		return err
	}
	if q.Config().Mode == config.Synchronous {
		return errs.New(errs.ErrInvalid, "a synchronous queue has nowhere to keep a paused key's messages; pause the whole queue")
	}
	key, err := q.intendedKey(ctx, key)
	if err != nil {
		return err
	}
	revision, err := messages.PauseKey(ctx, q.db, q.ID, key, by, reason)
	if revision == 0 {
		return unchanged(ctx, err, "the key was already paused")
	}
	return q.noteRevision(revision, err)
}

// ResumeKey ends a key's pause. It treats spaces as [Queue.PauseKey] does.
func (q *Queue) ResumeKey(ctx context.Context, key string) error {
	key, err := q.intendedKey(ctx, key)
	if err != nil {
		return err
	}
	revision, err := messages.ResumeKey(ctx, q.db, q.ID, key)
	if revision == 0 {
		return unchanged(ctx, err, "the key was not paused")
	}
	return q.noteRevision(revision, err)
}

// intendedKey returns the key that someone means by a text. The spaces around the text are part of the key only if a
// message or a pause has that key. A long key is taken as it is: lists show it shortened, so it was not copied from one.
func (q *Queue) intendedKey(ctx context.Context, text string) (string, error) {
	trimmed := pasted.Trim(text)
	if trimmed == text || record.IndexText(text) != text {
		return text, checkKey(text)
	}
	inUse, err := q.KeysLike(ctx, text)
	if err != nil || slices.Contains(inUse, text) {
		return text, err
	}
	return trimmed, checkKey(trimmed)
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
