package inspect

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/search"
)

// explainMessage fills in why a waiting message isn't moving. stored is the message before redaction.
func (q explainer) explainMessage(ctx context.Context, m *Message, stored *record.Summary) error {
	statuses, err := search.QueueStatuses(ctx, q.db, []record.QueueID{q.ID})
	if err != nil {
		return err
	}
	status := new(statuses[q.ID])
	if stored.State == record.Delayed {
		text := fmt.Sprintf("The device %s has delayed it until %s.", stored.Device, formatTime(stored.DueAt))
		m.WaitingReason = joinSentences(text, q.stops(status).String())
		return nil
	}
	waits, err := q.messageWaits(ctx, status, stored)
	if err != nil {
		return err
	}
	m.WaitingReason = waits.String()
	m.Blocker = waits.Blocker()
	if !stored.WaitsForPartner() {
		return nil
	}
	failures, err := q.partnerFailures(ctx, status, []record.Summary{*stored})
	m.Failing = FailureAt(failures, stored.Device)
	return err
}

// messageWaits returns all the reasons why a queued message waits. There is always one.
func (q explainer) messageWaits(ctx context.Context, s *search.QueueStatus, m *record.Summary) (Waits, error) {
	o, err := q.obstacles(ctx, m)
	if err != nil {
		return nil, err
	}
	var blocked Waits
	if o.KeyPause != nil {
		blocked = append(blocked, q.keyPausedCause("It", m, o))
	}
	if o.HeldBy != 0 {
		blocked = append(blocked, heldCause("It", o))
	}
	stalls, err := readStalls(ctx, q.db, []*Queue{q.Queue})
	if err != nil {
		return nil, err
	}
	retries, err := q.retryWaits(ctx, m, o, stalls[q.ID])
	if err != nil {
		return nil, err
	}
	reported := q.messageStalls(stalls[q.ID], m.ID, o.First, len(retries) > 0)
	if len(blocked) > 0 {
		// The pause or the hold would block the message even without the stalls.
		reported = stallWaits{after: slices.Concat(reported.before, reported.after)}
	}
	waits := q.orderWaits(s, slices.Concat(blocked, retries), reported)
	switch {
	case len(waits) > 0:
		return waits, nil
	case o.First != m.ID:
		return Waits{{Kind: Scheduled, Text: behindSentence(o.First), Harmless: true}}, nil
	}
	return Waits{{Kind: Scheduled, Text: "It is being processed, or waiting for a free lane.", Harmless: true}}, nil
}

// retryWaits describes the failed attempt that a message waits for: its own, or that of the message that it is behind.
func (q explainer) retryWaits(ctx context.Context, m *record.Summary, o search.Obstacles, stalls []cluster.Stall) (Waits, error) {
	if blocksItself(m, o) {
		cause, err := q.retryCause(ctx, "It is ", m, o, stalls)
		return Waits{cause}, err
	}
	if o.First == m.ID {
		return nil, nil
	}
	first, err := q.summaries(ctx, o.First)
	if err != nil {
		return nil, err
	}
	if len(first) > 0 && lastAttemptFailed(&first[0]) {
		cause, err := q.retryCause(ctx, fmt.Sprintf("It is behind message %d, which is ", o.First), &first[0], o, stalls)
		cause.Text = joinSentences(cause.Text, triedAhead(m))
		return Waits{cause}, err
	}
	if lastAttemptFailed(m) {
		return Waits{{Kind: Retrying, Text: joinSentences(behindSentence(o.First), triedAhead(m))}}, nil
	}
	return nil, nil
}

func behindSentence(first int64) string { return fmt.Sprintf("It is behind message %d.", first) }

// triedAhead is a sentence for a message that has been tried while an earlier one waits. For any other it is empty.
func triedAhead(m *record.Summary) string {
	if !lastAttemptFailed(m) {
		return ""
	}
	return triedAheadSentence(m.ID)
}
