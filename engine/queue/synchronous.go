package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// storeTimeout is how long it may take to store a finished message for a caller that does not wait.
const storeTimeout = 10 * time.Second

// A synchronous runs a queue in synchronous mode. It processes each message in
// the caller's goroutine, and stores it afterwards, unless it has failed.
// A failure goes back to the source, which still has the message.
type synchronous struct {
	*Options
	queue *Queue
	// slots limit the concurrency. Lanes take them too, for messages that are stored.
	slots slots
}

func newSynchronous(q *Queue) *synchronous {
	return &synchronous{Options: &q.Options, queue: q, slots: slots{free: q.Settings.Concurrency, inUse: map[string]bool{}}}
}

// processAll processes the groups of a call, and sets their verdicts, which are at the indexes.
// Different keys run concurrently if the queue's concurrency allows it.
func (s *synchronous) processAll(ctx, workCtx context.Context, call *emitCall, groups []group, indexes []int) {
	sequences := s.sequences(groups)
	failedKeys := make([]map[string]bool, len(sequences))
	var running sync.WaitGroup
	for i, sequence := range sequences {
		running.Go(func() {
			failedKeys[i] = map[string]bool{}
			for _, n := range sequence {
				call.verdicts[indexes[n]] = s.processGroup(ctx, workCtx, call, groups[n], failedKeys[i])
				groups[n] = nil // frees what its devices made
			}
		})
	}
	running.Wait()
	for _, keys := range failedKeys {
		maps.Copy(call.failedKeys, keys)
	}
}

// sequences divides the indexes of the groups into lists, each of which must run in order.
func (s *synchronous) sequences(groups []group) (sequences [][]int) {
	byKey := map[string]int{}
	for n, g := range groups {
		key := g[0].row.Key
		if s.queue.strict() {
			key = "all"
		}
		i, known := byKey[key]
		if !known || key == "" {
			i = len(sequences)
			byKey[key] = i
			sequences = append(sequences, nil)
		}
		sequences[i] = append(sequences[i], n)
	}
	return sequences
}

// processGroup processes a group's items in order, up to the first that fails.
// It adds to failedKeys the keys whose later messages must be rejected.
func (s *synchronous) processGroup(ctx, workCtx context.Context, call *emitCall, g group, failedKeys map[string]bool) (verdict devices.Verdict) {
	workCtx, usage := s.Budget.SynchronousOutput.NewUsage(workCtx)
	var err error
	var reach Delivery
	for i, it := range g {
		key := it.row.Key
		if failedKeys[key] || call.failedKeys[key] {
			err = errEarlierRejected
		} else if err == nil {
			err = s.process(ctx, workCtx, call.from, it, &reach)
			usage.Release()
		}
		if err != nil && key != "" {
			failedKeys[key] = true
		}
		if i == 0 {
			verdict = it.verdict
		}
		g[i] = nil // frees what its devices made
	}
	if err != nil {
		return devices.Verdict{Err: reach.attach(err)}
	}
	// A call with many messages would keep all of their replies in memory, so it gets only small ones.
	if reply := verdict.Reply; reply != nil && len(call.verdicts) > 1 && devices.Size(len(reply.Body)) > budget.SmallOutput {
		reply.Body = nil
	}
	return verdict
}

// process takes one item through the stage, and stores it.
func (s *synchronous) process(ctx, workCtx context.Context, from Caller, it *item, reach *Delivery) error {
	q := s.queue
	row := &it.row
	names := slotNames(row.Key, row.SourceID, row.DedupKey)
	if err := s.slots.acquire(ctx, names); err != nil {
		return fmt.Errorf("timed out waiting for a free lane: %w", err)
	}
	defer s.slots.release(names)

	var redelivered bool
	err := q.retry(ctx, func() (err error) {
		redelivered, err = s.checkDuplicate(ctx, it)
		return err
	})
	if err != nil || redelivered {
		return err
	}

	var successors handover
	if row.State == record.Queued {
		attempt, err := s.runStage(ctx, workCtx, from, it, reach)
		if err != nil {
			return err
		}
		successors, err = q.prepareHandover(workCtx, attempt, 0, q.rule)
		if err != nil {
			return err
		}
		it.setProgress(q.progress(it, attempt))
	}
	if row.State == record.Errored && it.message.Fault == "" {
		return s.returnToSource(workCtx, it)
	}

	reply := &devices.Reply{Body: it.message.Body(), Charset: it.message.Charset(), Filtered: row.State == record.Filtered, Reason: row.Reason}
	if err := s.store(ctx, workCtx, from, it, successors); err != nil {
		return err
	}
	it.verdict.Reply = reply
	return nil
}

// checkDuplicate looks up an item's source id and dedup key. It reports true if the
// message is stored already. If only the dedup key is taken, it filters the item.
func (s *synchronous) checkDuplicate(ctx context.Context, it *item) (redelivered bool, err error) {
	row := &it.row
	now := time.Now()
	if row.SourceID != "" {
		id, err := messages.FindDuplicate(ctx, s.DB, s.ID, row.Sender, row.Origin, row.SourceID, now)
		if err != nil {
			return false, err
		}
		if id != 0 {
			it.verdict = devices.Verdict{ID: strconv.FormatInt(id, 10), Duplicate: true}
			s.Totals.Duplicates.Add(1)
			return true, nil
		}
	}
	if row.DedupKey == "" || row.State != record.Queued || row.Sender == record.EditedCopy {
		return false, nil
	}
	claimedBy, err := s.queue.writer.claimed(ctx, []string{row.DedupKey}, now)
	if err != nil {
		return false, err
	}
	if originalID, taken := claimedBy[row.DedupKey]; taken {
		it.setProgress(s.queue.duplicateProgress(it, originalID))
	}
	return false, nil
}

// runStage takes an item through the stage, and waits here for its retries.
func (s *synchronous) runStage(ctx, workCtx context.Context, from Caller, it *item, reach *Delivery) (*stage.Attempt, error) {
	q := s.queue
	attempt := it.beginAttempt(s.Stage)
	attempt.Identity = q.intake.identity(it) + from.IdempotencySalt
	endStall := func() {}
	defer func() { endStall() }()
	for {
		if err := q.awaitStart(ctx); err != nil {
			return nil, err
		}
		tracker, endCall := q.stalls.beginCall()
		s.Stage.Run(activity.With(workCtx, tracker), attempt)
		endCall()
		reach.add(s.Stage, attempt)
		attempt.RefuseDelay()
		if attempt.State != record.Queued {
			return attempt, nil
		}

		endStall()
		text := fmt.Sprintf("A message is retrying the device %s after attempt %d; the next try is at %s",
			attempt.Device, attempt.Message.Attempt, formatTime(attempt.DueAt))
		endStall = q.stalls.note(text, attempt.Reason)
		mayWait := attempt.Cancels == 0 || from.CanWait
		if !mayWait || !backoff.Sleep(ctx, time.Until(attempt.DueAt)) {
			return nil, fmt.Errorf("the device %s cannot take the message now: %s", attempt.Device, attempt.Reason)
		}

		it.row.History = q.historyAfter(it, attempt)
		attempt.State = ""
		attempt.Steps = nil
		attempt.Message.Attempt++
	}
}

// returnToSource counts and logs a failure, and returns it as the error for the source.
func (s *synchronous) returnToSource(ctx context.Context, it *item) error {
	row := &it.row
	s.queue.meter.returned(row)
	s.SetDatabaseHealth(messages.CountReturned(ctx, s.DB, s.ID))
	s.Log.Warn("a message failed, and goes back to its source",
		"event", "message.returned", "source_id", row.SourceID, "at", row.Device, "reason", row.Reason)
	return devices.Permanent(fmt.Errorf("%w at the device %s: %s", devices.ErrFailed, row.Device, row.Reason))
}

// store stores a finished item with its successors.
func (s *synchronous) store(ctx, workCtx context.Context, from Caller, it *item, successors handover) error {
	q := s.queue
	if !from.CanWait {
		// The devices have done their work, so store the item even if the caller has gone.
		var cancel context.CancelFunc
		workCtx, cancel = context.WithTimeout(context.WithoutCancel(workCtx), storeTimeout)
		defer cancel()
	}
	if successors == nil {
		return q.writer.store(workCtx, []group{{it}}, sharedCommit)
	}

	commit := func() error {
		return q.retry(workCtx, func() error { return s.insertWithSuccessors(workCtx, it, successors) })
	}
	err := successors.checkWaitLists()
	if err == nil {
		err = commit()
	}
	full, isFull := errors.AsType[repository.FullError](err)
	if !isFull || !from.CanWait {
		return q.explainFull(err)
	}
	endStall := q.stalls.note("A message is waiting to be handed over, because "+fullReason(q.selfOrTarget(full.Queue)), "")
	defer endStall()
	return successors.whenRoom(ctx, it.row.ReceivedAt, commit)
}

// insertWithSuccessors makes one commit.
func (s *synchronous) insertWithSuccessors(ctx context.Context, it *item, successors handover) error {
	q := s.queue
	own, err := q.writer.newInsertBatch(ctx, group{it})
	if err != nil {
		return err
	}
	batches, inserts, err := batchHandovers(ctx, successors)
	if err != nil {
		return err
	}
	err = messages.Store(ctx, s.DB, &own.insert, inserts...)
	for _, batch := range append(batches, own) {
		batch.finish(err)
	}
	switch {
	case err == nil:
		for target, items := range successors {
			q.meter.storedIn(target.ID, len(items))
		}
	case errors.Is(err, repository.ErrStale):
		// An earlier commit succeeded. This one stores nothing, and finds the message's id.
		return q.writer.store(ctx, []group{{it}}, sharedCommit)
	case !repository.IsFull(err):
		it.row.MaybeStored = true
	}
	return err
}
