package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/jobs"
	"github.com/sluice-engine/sluice/repository/messages"
)

// maxPrepareTime is how long one step of a job may go on preparing copies, while other jobs wait.
const maxPrepareTime = time.Second

// Copy stores copies of a job step's messages, or of as many as the quotas have room for.
// Each copy starts with the given history, and passes the devices before the queue if its
// original did. With room for none it returns [devices.ErrFull].
func (q *Queue) Copy(ctx context.Context, step jobs.Step, originals []record.Message, history string) error {
	c := copier{queue: q, history: history}
	c.prepare = func(ctx context.Context, original *record.Message, it *item) (group, error) {
		it.row.RunsPreQueue = original.RunsPreQueue
		return q.intake.run(ctx, it)
	}
	return q.explainFull(c.run(ctx, step, originals))
}

// Move is [Queue.Copy] for messages that leave their own queue in the same commit.
// Each keeps its resume point, key and fields, and is not checked against the queue's dedup keys.
func (q *Queue) Move(ctx context.Context, step jobs.Step, originals []record.Message, history string) error {
	c := copier{queue: q, history: history, prepare: q.intake.prepareMoved}
	return q.explainFull(c.run(ctx, step, originals))
}

// prepareMoved gives the copy of a moved message its original's resume point and labels.
func (in intake) prepareMoved(ctx context.Context, original *record.Message, it *item) (group, error) {
	labels, err := in.labelsOf(ctx, it.message)
	if err != nil {
		return nil, err
	}
	in.setLabels(it, labels)
	stored, m := &it.row, it.message
	stored.RunsPreQueue = original.RunsPreQueue
	stored.DedupKey = ""
	if original.Key != "" && original.Key != stored.Key {
		// The queue's own messages about the same subject may have another key, and must not pass this one.
		stored.Key = original.Key
		stored.OrderRule = record.ForeignRule
		m.Key = original.Key
	}
	if stored.Fields == nil {
		stored.Fields = map[string]string{}
	}
	maps.Copy(stored.Fields, original.Fields)

	progress := stored.Progress
	progress.Device = original.Device
	progress.FinalBody = original.FinalBody
	progress.FinalMeta = original.FinalMeta
	progress.FinalRestricted = original.FinalRestricted
	m.Restricted = m.Restricted || original.FinalRestricted
	if original.FinalBody != nil {
		m.SetBody(original.FinalBody)
	}
	if original.FinalMeta != "" {
		m.Meta = record.DecodeMeta(original.FinalMeta)
	}
	it.setProgress(progress)
	return group{it}, nil
}

// A copier stores one step of a copy or a move.
type copier struct {
	queue   *Queue
	history string
	// prepare turns the new copy of an original into what is to be stored.
	prepare func(ctx context.Context, original *record.Message, it *item) (group, error)
}

func (c copier) run(ctx context.Context, step jobs.Step, originals []record.Message) error {
	sizes := make([]record.Backlog, len(originals))
	for i := range originals {
		sizes[i] = record.Backlog{Messages: 1, Bytes: int64(len(originals[i].Body))}
	}
	room, err := c.roomFor(ctx, sizes)
	if err != nil {
		return err
	}

	ctx, usage := c.queue.Budget.IntakeOutput.NewUsage(ctx)
	defer usage.Release()
	var groups []group
	began := time.Now()
	for i := range room {
		if i > 0 && (time.Since(began) > maxPrepareTime || usage.Full()) {
			break
		}
		original := &originals[i]
		it := c.queue.intake.receive(record.Direct, original.AsCopy())
		it.row.Parent = original.ID
		it.row.History = c.history
		prepared, err := c.prepare(ctx, original, it)
		if err != nil {
			return err
		}
		for _, copied := range prepared {
			copied.row.Pace = step.Pace()
		}
		groups = append(groups, prepared)
		sizes[i] = prepared.backlog()
	}

	// A split may have made more messages than there is room for.
	room, err = c.roomFor(ctx, sizes[:len(groups)])
	if err != nil {
		return err
	}
	if room < len(originals) {
		step = step.Before(originals[room].ID)
	}
	err = c.insert(ctx, step, groups[:room])
	for errors.Is(err, repository.ErrRaced) {
		err = c.insert(ctx, step, groups[:room]) // another commit has just claimed one of the dedup keys
	}
	return err
}

// insert stores the copies in one commit with the job's progress.
func (c copier) insert(ctx context.Context, step jobs.Step, groups []group) error {
	copies := slices.Concat(groups...)
	batch, err := c.queue.writer.newInsertBatch(ctx, copies)
	if err != nil {
		return err
	}
	batch.applyQuotas(len(groups) == 1)
	err = jobs.StoreCopies(ctx, c.queue.DB, step, &batch.insert)
	if len(copies) > 0 {
		batch.finish(err)
	}
	return err
}

// roomFor returns how many of the sizes fit the quotas now. One always fits where nothing waits.
func (c copier) roomFor(ctx context.Context, sizes []record.Backlog) (int, error) {
	for _, list := range []*WaitList{c.queue.quotaWaiters, c.queue.ServerQuotaWaiters} {
		if !list.quota().Applies() {
			continue
		}
		waiting, err := messages.ReadBacklog(ctx, c.queue.DB, list.scope)
		if err != nil {
			return 0, err
		}
		n := fitting(list.quota(), waiting, sizes)
		if n == 0 && len(sizes) > 0 {
			return 0, repository.FullError{Queue: list.scope}
		}
		sizes = sizes[:n]
	}
	return len(sizes), nil
}
