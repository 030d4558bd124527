package operate

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// maxFixTries is how often a fix is tried while other operators or the lanes change its original.
const maxFixTries = 3

// errOriginalChanged says that the original of a fix has changed since it was read.
var errOriginalChanged = errors.New("the original has changed")

// sendCopy sends an edited copy. If the original is replaceable, the copy is its fix.
func (q *Queue) sendCopy(ctx context.Context, d Draft) (Sent, error) {
	for range maxFixTries {
		original, err := q.original(ctx, d.CopyOf)
		if err != nil {
			return Sent{}, err
		}
		repeat, err := q.findRepeat(ctx, d, original)
		if err != nil {
			return Sent{}, err
		}
		if repeat.Duplicate {
			audit.From(ctx).Unchanged("the message was a duplicate")
			return repeat, nil
		}
		if err := q.CheckNotReplaced(ctx, original); err != nil {
			return Sent{}, err
		}
		if d.MustReplace && !original.IsReplaceable() {
			return Sent{}, errs.New(errs.ErrConflict,
				"message %d is %s by now, so there is nothing to replace; look at it before you send a copy", original.ID, original.State)
		}
		d.MustReplace = original.IsReplaceable()
		sent, err := q.storeCopy(ctx, d, original)
		if !errors.Is(err, errOriginalChanged) {
			return sent, err
		}
	}
	return Sent{}, errs.New(errs.ErrConflict,
		"message %s cannot be replaced now, because it is being tried or no node runs its queue; send the fix again in a moment", d.CopyOf)
}

// original returns the message of this queue that a copy is made of.
func (q *Queue) original(ctx context.Context, id string) (record.Summary, error) {
	_, detail, err := q.operator.commandTarget(ctx, id, MessageCommand{})
	if err != nil {
		return record.Summary{}, err
	}
	if detail.QueueID != q.ID {
		return record.Summary{}, q.CanCopy(detail.Summary)
	}
	return detail.Summary, nil
}

// CheckNotReplaced returns an error if a fix has replaced the message, which then cannot be edited again.
func (q *Queue) CheckNotReplaced(ctx context.Context, m record.Summary) error {
	switch {
	case !m.Replaced:
		return nil
	case m.ReplacedBy == 0:
		return errs.New(errs.ErrConflict, "message %d has already been replaced by an edited copy", m.ID)
	}
	_, err := search.Message(ctx, q.db, m.ReplacedBy)
	if errors.Is(err, repository.ErrNotFound) {
		// The fix may have been delivered before it was purged, so a second one is not safe.
		return errs.New(errs.ErrConflict,
			"message %d was replaced by message %d, which has been purged since; if it still needs to be delivered, send it as a new message",
			m.ID, m.ReplacedBy)
	}
	if err != nil {
		return errs.Database(err)
	}
	return errs.New(errs.ErrConflict, "message %d has already been replaced by message %d; if that needs a change, edit it instead",
		m.ID, m.ReplacedBy)
}

// findRepeat looks for the copy that an earlier request with the draft's token has stored.
func (q *Queue) findRepeat(ctx context.Context, d Draft, original record.Summary) (Sent, error) {
	if d.Token == "" {
		return Sent{}, nil
	}
	sourceID := record.IndexText(d.sourceID())
	// If a device before the queue has split the copy, only its parts are stored.
	ids := []string{sourceID, record.PartID(sourceID, 0)}
	known, err := messages.KnownSourceIDs(ctx, q.db, q.ID, string(record.EditedCopy), ids, time.Now())
	if err != nil {
		return Sent{}, errs.Database(err)
	}
	for _, id := range ids {
		if stored, found := known[id]; found {
			return Sent{ID: strconv.FormatInt(stored, 10), Duplicate: true, Replaced: stored == original.ReplacedBy}, nil
		}
	}
	return Sent{}, nil
}

// storeCopy makes one attempt to store an edited copy. It may fail with [errOriginalChanged].
func (q *Queue) storeCopy(ctx context.Context, d Draft, original record.Summary) (Sent, error) {
	stored, err := q.Unaudited().Original(ctx, d.CopyOf)
	if errors.Is(err, errs.ErrErased) && !original.Erased {
		return Sent{}, errOriginalChanged
	}
	if err != nil {
		return Sent{}, err
	}
	m := stored.AsCopy()
	if err := d.edit(m); err != nil {
		return Sent{}, errs.New(errs.ErrInvalid, "the body cannot be written in the charset of its original: %v", err)
	}
	m.SourceID = d.sourceID()
	from := queue.Caller{Sender: record.EditedCopy, RunsPreQueue: stored.RunsPreQueue, Parent: stored.ID}
	if !original.IsReplaceable() {
		return q.submit(ctx, from, m)
	}

	if original.State == record.Queued {
		// Only the queue's owner knows whether a lane has the message. Once it has put off the next attempt, none has.
		result, err := q.command(ctx, messages.Command{Message: original.ID, Kind: messages.PostponeCommand})
		if err != nil {
			return Sent{}, err
		}
		if result.Pending || result.State != record.Queued {
			return Sent{}, errOriginalChanged
		}
	}
	from.Fix = &messages.Fix{Original: original.ID, By: d.By, Erases: q.ShelvingErases()}
	sent, err := q.submit(ctx, from, m)
	if errors.Is(err, repository.ErrStale) {
		return Sent{}, errOriginalChanged
	}
	sent.Replaced = err == nil
	if sent.Replaced {
		audit.From(ctx).Add(account.Changed, original.ID)
	}
	return sent, err
}

// TakenBy returns the destinations of the queue's stage that have taken a message. An edited copy reaches them again.
func (q *Queue) TakenBy(m *inspect.Message) (names []string) {
	if q.Loaded == nil {
		return nil
	}
	for _, d := range q.Loaded.Channel.OpenDevices {
		isDestination := d.Queue == nil && d.Branch == nil && d.Kind.Role == devices.RoleDestination
		passed := slices.ContainsFunc(m.History, func(s record.Step) bool { return s.Device == d.Name && s.Has(devices.Passed) })
		if isDestination && passed {
			names = append(names, d.Name)
		}
	}
	return names
}

// countNotReplaced counts the shelved messages that a filter picks and a requeue or a copy would take.
func (q *Queue) countNotReplaced(ctx context.Context, r record.JobRequest) (total inspect.Total, err error) {
	const countTimeout, pageSize = 2 * time.Second, 2000
	began := time.Now()
	scan := search.Scan{Filter: r.Filter, OldestFirst: true, Limit: pageSize}
	for {
		found, err := search.ScanQueue(ctx, q.db, q.ID, scan)
		if err != nil {
			return inspect.Total{}, errs.Database(err)
		}
		total.Count += int64(len(slices.DeleteFunc(found.Messages, r.Skips)))
		total.Unsearched += int64(len(found.Unsearched))
		scan.Cursor = found.Cursor
		if scan.Cursor == 0 || time.Since(began) > countTimeout {
			total.AtLeast = scan.Cursor != 0
			return total, nil
		}
	}
}
