package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository/messages"
)

// nextCommand returns the id of a message that has an operator's command and is not running, or 0.
// No lane starts anything while there is one, so the message cannot start before the command is applied.
func (d *dispatcher) nextCommand() int64 {
	for _, id := range d.control.Commands {
		if !d.window.isRunning(id) {
			return id
		}
	}
	return 0
}

// applyCommand carries out an operator's command about one message.
func (f *feeder) applyCommand(ctx context.Context, id int64) error {
	applied, err := messages.ApplyCommand(ctx, f.DB, f.lease, id, f.commandContext())
	if err != nil {
		return err
	}
	if applied.Kind == messages.ErrorCommand {
		f.queue.meter.erroredByOperator(applied.Since)
	}
	if applied.Kind == messages.ErrorCommand || applied.Kind == messages.SkipCommand {
		f.OnOverride(applied.Device)
	}
	f.update(func() {
		f.latestRevision = max(f.latestRevision, applied.Revision)
		if applied.Kind == messages.RetryCommand {
			f.retryNow = append(f.retryNow, id)
			if len(f.retryNow) > maxRetryNow {
				f.retryNow = f.retryNow[1:]
			}
		}
	})
	f.queue.quotaWaiters.signalRoom()
	f.ServerQuotaWaiters.signalRoom()
	return nil
}

func (f *feeder) commandContext() messages.CommandContext {
	f.mu.Lock()
	defer f.mu.Unlock()
	command := messages.CommandContext{RetryAt: time.Now(), Holds: f.Stage.HoldsOnError, Strict: f.window.strict || f.queue.strict()}
	if f.window.hasParkedRetries {
		// Reads leave out retries that are due after the horizon, which may be in the past. So make this one due before it.
		command.RetryAt = earlier(command.RetryAt, f.window.parkedAfter.At.Add(-time.Microsecond))
	}
	return command
}

// maxRetryNow limits dispatcher.retryNow. A message whose key is paused never enters the window, and would stay listed forever.
const maxRetryNow = 16

// promoteRetryNow moves the key of each message that an operator has asked to retry to the front
// of the ready keys, once the message is in the window again. The caller must have the lock.
func (d *dispatcher) promoteRetryNow() {
	if len(d.retryNow) == 0 || !d.controlIsCurrent() {
		return
	}
	w := d.window
	d.retryNow = slices.DeleteFunc(d.retryNow, func(id int64) bool {
		e := w.entries[id]
		if e == nil {
			return false
		}
		if index := slices.Index(w.ready, e.keyQueue); index > 0 {
			copy(w.ready[1:index+1], w.ready[:index])
			w.ready[0] = e.keyQueue
		}
		return true
	})
}
