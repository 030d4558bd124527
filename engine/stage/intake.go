package stage

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
)

// A Labeler sets a message's key, and returns its other labels. It is normally a wrapper of [LabelsOf].
type Labeler func(ctx context.Context, m *devices.Message) (Labels, error)

// Intake takes a new message up to its queue: through the devices before the queue if
// runsPreQueue is set, and then through label. The server and a rehearsal both use it.
//
// Afterwards the attempt's state says what became of the message:
//   - Empty: it has reached the queue.
//   - Errored or Filtered: a device before the queue ended it, or its labels could not be computed.
//   - Queued: a device cannot work now, so the source must offer the message again.
//   - Processed: it was split, or it started a fetcher, and its successors replace it.
//
// In the last two cases the message has no labels. The error is the one that label returned.
func (s *Stage) Intake(ctx context.Context, attempt *Attempt, runsPreQueue bool, label Labeler) (Labels, error) {
	if runsPreQueue {
		s.runPreQueue(ctx, attempt)
	}
	if attempt.State == record.Queued || attempt.State == record.Processed {
		return Labels{}, nil
	}
	labels, err := label(ctx, attempt.Message)
	if labels.ErrorText != "" && !attempt.Ended() {
		s.Fail(attempt, s.Queue, labels.ErrorText)
	}
	return labels, err
}

// runPreQueue takes a new message through the devices before the queue.
// The message is not stored yet, so it waits here for its retries.
func (s *Stage) runPreQueue(ctx context.Context, attempt *Attempt) {
	start := 0
	for {
		s.runDevices(ctx, attempt, s.Devices[start:s.PreQueueCount])
		attempt.Message.ProgramTime = 0 // the next attempt, or the labels, get the whole limit
		attempt.RefuseDelay()
		retries := attempt.State == record.Queued && attempt.Cancels == 0
		if !retries || !backoff.Sleep(ctx, time.Until(attempt.DueAt)) {
			return
		}
		attempt.State = ""
		start, _ = s.resumeIndex(attempt.Device)
	}
}

// CheckSize refuses a new message whose body is above the limit.
func (s *Stage) CheckSize(m *devices.Message) error {
	if size := devices.Size(len(m.Body())); size > s.MaxBody {
		err := fmt.Errorf("%w: it has %d bytes, and the limit is %s", devices.ErrTooLarge, size, units.FormatSize(s.MaxBody))
		return devices.Permanent(err)
	}
	return nil
}

// StateCharset gives a message from the source the charset that the source's setting names.
func (s *Stage) StateCharset(m *devices.Message) {
	if s.Charset != "" {
		m.SetMeta(devices.CharsetEntry, devices.Text(s.Charset))
	}
}

// CorrectCharset is [Stage.StateCharset] for a message that was stored earlier, perhaps before the setting was added.
// It leaves a body that can be read, because its sender may have used another charset at that time.
func (s *Stage) CorrectCharset(m *devices.Message) {
	if s.Charset == "" {
		return
	}
	if text, err := formats.Text(m); err != nil || bytes.IndexByte(text, 0) >= 0 {
		s.StateCharset(m)
	}
}
