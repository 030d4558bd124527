package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// Cancelled says that a device before the queue cannot take a message now.
type Cancelled struct {
	Device, Reason string
	// interruption is the end of the caller's context, if that has stopped the device.
	interruption error
}

// Unwrap lets a caller tell its own time-out from the device's outage.
func (c Cancelled) Unwrap() error { return c.interruption }

// Error returns the device and its reason.
func (c Cancelled) Error() string { return c.Device + ": " + c.Reason }

// An intake turns new messages into items that are ready to be stored. It does not use the database.
type intake struct {
	*Options
	queue *Queue
}

// receive returns the item for a message that has just arrived.
func (in intake) receive(sender record.Sender, m *devices.Message) *item {
	row := record.Receive(m, time.Now())
	row.Sender = sender
	row.OrderRule = in.queue.rule
	row.RememberUntil = row.ReceivedAt.Add(max(in.SourceIDRetention, m.RememberFor))
	return newItem(row, m)
}

// receiveFrom is [intake.receive] for a caller's message.
func (in intake) receiveFrom(from Caller, m *devices.Message) *item {
	if m.TraceID != "" && m.SourceID == "" {
		// Give the message a random source id. Otherwise a retried commit
		// could confuse two messages with the same trace id and time.
		m.SourceID = rand.Text()
	}
	if from.IsSource {
		in.Stage.StateCharset(m)
	} else if from.RunsPreQueue {
		in.Stage.CorrectCharset(m)
	}
	it := in.receive(from.Sender, m)
	it.row.RunsPreQueue = from.RunsPreQueue
	it.row.Parent = from.Parent
	it.row.Origin = record.Origin{Name: record.IndexText(m.Origin.Name), Moved: m.Origin.Moved}
	return it
}

// prepare checks a caller's message, and takes it up to the queue.
func (in intake) prepare(ctx context.Context, from Caller, m *devices.Message) (group, error) {
	if err := in.Stage.CheckSize(m); err != nil {
		in.Log.Warn("a message is too large, and stays with its source",
			"source_id", record.IndexText(m.SourceID), "bytes", int64(len(m.Body())))
		return nil, err
	}
	it := in.receiveFrom(from, m)
	if m.Fault != "" {
		in.recordSourceError(it)
		return group{it}, nil
	}
	return in.run(ctx, it)
}

// run runs the devices before the queue, if they apply. Then it computes the key and the fields
// of the item, or of its parts if it was split.
func (in intake) run(ctx context.Context, it *item) (group, error) {
	runsPreQueue := it.row.RunsPreQueue && in.Stage.PreQueueCount > 0
	attempt := &stage.Attempt{Message: it.message}
	if runsPreQueue {
		attempt.Identity = in.identity(it)
	}
	// Stage.Intake calls computeLabels after the devices have run. Computing the labels can replace the key, and a
	// failure to compute them ends the attempt. So computeLabels first saves the key, and whether the attempt had ended.
	var sourceKey string
	endedBeforeQueue := false
	computeLabels := func(ctx context.Context, m *devices.Message) (stage.Labels, error) {
		sourceKey = m.Key
		endedBeforeQueue = attempt.Ended()
		return in.labelsOf(ctx, m)
	}
	// err is set only if ctx has ended while the labels were computed.
	labels, err := in.Stage.Intake(ctx, attempt, runsPreQueue, computeLabels)
	// A message with an empty state has reached the queue, and is stored. So is an errored or filtered one.
	// A message that is Queued or Processed is not stored.
	switch attempt.State {
	case record.Queued:
		// A device cannot work now, so the source must offer the message again.
		return nil, Cancelled{Device: attempt.Device, Reason: attempt.Reason, interruption: ctx.Err()}
	case record.Processed:
		// The message was split or has triggered a fetcher, so its successors replace it.
		return in.receiveParts(ctx, it, attempt)
	}

	in.setLabels(it, labels)
	if endedBeforeQueue && in.canLabelAgain(it, sourceKey) {
		// The labels come from a body that did not go through every device before the queue, so a requeue computes them again.
		it.row.OrderRule = record.Unlabelled
	}
	if runsPreQueue || attempt.Ended() {
		if !attempt.Ended() {
			attempt.State = record.Queued // from here on, Queued means that it waits in the queue
		}
		it.setProgress(in.queue.progress(it, attempt))
	}
	return group{it}, err
}

// canLabelAgain reports whether order_by could be run again on the stored item.
// This is not possible if order_by reads $key and has already replaced the source's key.
func (in intake) canLabelAgain(it *item, sourceKey string) bool {
	orderBy := in.Settings.OrderBy
	return it.row.Key == sourceKey || orderBy == nil || !strings.Contains(orderBy.String(), "$key")
}

// receiveParts returns the parts that replace a message which was split before the queue.
func (in intake) receiveParts(ctx context.Context, whole *item, attempt *stage.Attempt) (group, error) {
	history := whole.row.History
	if in.queue.keepsHistory(record.Queued, 0) {
		// Every part gets this history, so it keeps no copy of a body.
		history = record.AppendAttempt(history, attempt.Steps, in.Stage.IsDestination, 0)
	}
	parts := make(group, len(attempt.Successors))
	split := in.queue.splitOf(attempt)
	for i, successor := range attempt.Successors {
		part := in.receive(whole.row.Sender, successor.Message)
		part.row.History = history
		part.row.PartOf = split
		part.row.Parent = whole.row.Parent
		part.row.Origin = whole.row.Origin
		part.row.RememberUntil = part.row.ReceivedAt.Add(whole.row.RememberUntil.Sub(whole.row.ReceivedAt))
		if _, err := in.run(ctx, part); err != nil {
			return nil, err
		}
		parts[i] = part
	}
	return parts, nil
}

// recordSourceError marks a message as errored if its source has set [devices.Message.Fault]. A source does that
// when it cannot read its input. A requeue starts at the first device, if the message has a body.
func (in intake) recordSourceError(it *item) {
	m := it.message
	m.Key = record.IndexText(m.Key)
	in.fail(it, in.Stage.IDs.Name(string(it.row.Sender)), m.Fault)
	it.row.Key = m.Key
	if len(m.Body()) == 0 {
		it.row.ErasesBody = true
		return
	}
	it.row.Device = record.FromFirstDevice
	it.row.OrderRule = record.Unlabelled
}

// fail marks a new item as errored at a device or at the queue, without calling any device.
func (in intake) fail(it *item, device, reason string) {
	attempt := &stage.Attempt{Message: it.message}
	in.Stage.Fail(attempt, device, reason)
	it.setProgress(in.queue.progress(it, attempt))
}

// identity is what the idempotency keys of a message that is not stored yet are made from.
func (in intake) identity(it *item) string {
	if it.row.SourceID == "" {
		return it.message.TraceID + "/" + rand.Text()
	}
	address := in.Stage.IDs.Address(in.Stage.Channel, in.Stage.Queue)
	return stage.SourceIdentity(address, string(it.row.Sender), it.row.SourceID)
}

// labelsOf is [stage.LabelsOf] for this queue. It retries errors that this node causes, and fails only when
// ctx ends. An error that the message causes is returned in Labels.ErrorText.
func (in intake) labelsOf(ctx context.Context, m *devices.Message) (stage.Labels, error) {
	key := m.Key
	for failures := 1; ; failures++ {
		labels, err := stage.LabelsOf(ctx, &in.Settings, m)
		// Drop the parsed body. No memory budget counts it while the message waits.
		m.ClearParsedBody()
		budget.UsageOf(ctx).EndCall(0) // frees what the expressions reserved
		if err == nil {
			return labels, ctx.Err()
		}
		in.queue.stalls.recordFailure("The keys and fields of new messages cannot be computed", err.Error())
		if !backoff.Sleep(ctx, repository.RetryWait(failures)) {
			return labels, fmt.Errorf("computing the message's key and fields: %w", err)
		}
		m.Key = key
		m.ProgramTime = 0 // reset the time that jq and scripts have used
	}
}

// setLabels notes an item's key, fields and dedup key.
func (in intake) setLabels(it *item, labels stage.Labels) {
	row := &it.row
	row.Key = it.message.Key
	row.Fields = labels.Fields
	row.DedupKey = labels.DedupKey
	if in.Settings.Dedup != nil {
		row.DedupUntil = row.ReceivedAt.Add(in.Settings.Dedup.Window)
	}
	if labels.ErrorText != "" {
		row.OrderRule = record.Unlabelled
	}
}
