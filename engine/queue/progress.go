package queue

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// progress returns the data to store after an attempt. It does not change the item or the attempt.
func (q *Queue) progress(it *item, attempt *stage.Attempt) record.Progress {
	m := attempt.Message
	next := record.Progress{
		State:           attempt.State,
		Device:          q.Stage.IDs.Of(attempt.Device),
		Reason:          attempt.Reason,
		FinalBody:       it.row.FinalBody,
		FinalMeta:       it.row.FinalMeta,
		FinalRestricted: m.Restricted,
		ErasesBody:      slices.Contains(q.Settings.DeleteBodyOn, string(attempt.State)),
		Attempts:        int32(m.Attempt),
		Requeues:        attempt.Requeues,
		Failures:        attempt.Failures,
		Cancels:         attempt.Cancels,
		Doubt:           attempt.Doubt,
		WasDelayed:      m.Woken,
		HoldsKey:        attempt.State == record.Errored && q.errorHolds(it, m.Key),
		QueuedAt:        it.row.QueuedAt,
		WokeAt:          it.row.WokeAt,
	}
	if attempt.Successors == nil {
		next.Split = q.splitOf(attempt)
	}
	if attempt.EndedByEngine {
		next.Attempts = it.row.Attempts
	}
	if !attempt.DueAt.IsZero() {
		next.DueAt = earlier(attempt.DueAt, q.expiry(&next))
	}

	if !bytes.Equal(m.Body(), it.resumeBody) {
		next.FinalBody = record.StoredBody(m)
	}
	if !maps.Equal(m.Meta, it.resumeMeta) {
		next.FinalMeta = record.EncodeMeta(m.Meta)
	}
	if m.Restricted && !next.Changed() && attempt.State != record.Processed {
		// FinalRestricted applies only to a stored final version, so there has to be one.
		next.FinalMeta = record.EncodeMeta(m.Meta)
	}

	keepsHistory := q.keepsHistory(attempt.State, attempt.Requeues)
	// RemoveContent needs the history even if it is not kept, to find a reason that does not quote the message.
	if keepsHistory || next.ErasesBody {
		next.History = q.historyAfter(it, attempt)
	}
	if next.ErasesBody {
		next.History, next.Reason = record.RemoveContent(next.History, next.Reason)
		next.FinalBody = nil
		next.FinalMeta = ""
	}
	if !keepsHistory {
		next.History = ""
	}

	// Nothing resumes from these states, so their final body is only for viewing.
	if attempt.State == record.Processed || attempt.State == record.Filtered {
		limit := 0
		if keepsHistory {
			limit = int(q.Settings.HistoryMaxBytes)
		}
		if len(next.FinalBody) > limit {
			next.FullSize = int32(len(next.FinalBody))
			next.FinalBody = next.FinalBody[:limit]
		}
	}
	return next
}

// historyAfter returns the item's history with the steps of an attempt.
func (q *Queue) historyAfter(it *item, attempt *stage.Attempt) string {
	history := it.row.History
	if history == "" && it.row.FinalBody != nil {
		// The queue kept no history when the body was changed.
		gap := record.Step{Kind: record.Gap, Outcome: record.Omitted, Reason: "earlier steps were not kept", At: record.At(it.row.QueuedAt)}
		history = record.Append("", gap)
	}
	return record.AppendAttempt(history, attempt.Steps, q.Stage.IsDestination, int(q.Settings.HistoryMaxBytes))
}

// splitOf returns the split that an attempt has made, or nil.
func (q *Queue) splitOf(attempt *stage.Attempt) *record.Split {
	if attempt.Split == nil {
		return nil
	}
	target := q.Targets()[attempt.Split.To]
	// The parts of a synchronous queue are not stored together, and the source learns what became of them.
	if target.isSynchronous() || (q.isSynchronous() && attempt.Split.Parts == 0) {
		return nil
	}
	split := attempt.Split.Split
	split.Queue = target.ID
	return &split
}

// errorHolds reports whether an error of the item, which has the given key, stops later messages.
func (q *Queue) errorHolds(it *item, key string) bool {
	return q.Stage.HoldsOnError && (key != "" || it.strict || q.strict())
}

// keepsHistory reports whether a message in the state keeps its steps and its final body.
func (q *Queue) keepsHistory(state record.State, requeues int32) bool {
	switch q.Settings.History {
	case config.HistoryNone:
		return false
	case config.HistoryErrors:
		return state.Waits() || state == record.Errored || requeues > 0
	}
	return true
}

// duplicateProgress returns the progress of a duplicate. originalID is the earlier
// message with the same dedup key, or 0 if both are in one commit.
func (q *Queue) duplicateProgress(it *item, originalID int64) record.Progress {
	reason := fmt.Sprintf("a duplicate of message %d, by the dedup key %q", originalID, it.row.DedupKey)
	if originalID == 0 {
		reason = fmt.Sprintf("a duplicate of a message that came with it, by the dedup key %q", it.row.DedupKey)
	}
	return q.progress(it, q.filtered(it.message, reason))
}

// filtered returns an attempt in which the queue itself filters a message.
func (q *Queue) filtered(m *devices.Message, reason string) *stage.Attempt {
	step := record.Step{
		Kind: record.Decision, Device: q.Stage.Queue, Outcome: string(devices.Filtered), Reason: reason, ReasonHasNoMessageData: true,
		At: record.At(time.Now()), Node: q.Stage.Node, Version: q.Stage.ChannelVersion,
	}
	return &stage.Attempt{
		Message: m, State: record.Filtered, Device: q.Stage.Queue, Reason: reason,
		EndedByEngine: true, Steps: []record.Step{step},
	}
}
