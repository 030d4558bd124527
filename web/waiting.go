package web

import (
	"slices"

	"github.com/sluice-engine/sluice/engine/inspect"
)

// A waitRow is one reason why a queue waits. Actions is nil if no message is to blame.
type waitRow struct {
	inspect.Cause
	Actions *blockerActions
}

// blockerActions are the buttons for a message that others wait for.
type blockerActions struct {
	*inspect.Blocker
	// RetryForm is the id of the form in the page.
	RetryForm   string
	Error, Skip messageDialog
}

func (h queueHead) blockerActions(b *inspect.Blocker) *blockerActions {
	return &blockerActions{Blocker: b, RetryForm: "retry-" + formatID(b.ID), Error: h.Dialog("error", b.ID), Skip: h.Dialog("skip", b.ID)}
}

// Waits returns the reasons why the queue waits, and says if it is full or late.
func (h queueHead) Waits() (rows []waitRow) {
	for _, c := range h.Queue.Waits {
		if c.Kind == inspect.SourcePaused {
			continue // DeviceCauses has it
		}
		row := waitRow{Cause: c}
		if c.Blocker != nil {
			row.Actions = h.blockerActions(c.Blocker)
		}
		if c.Blocker != nil && c.Blocker == h.Queue.Blocker {
			row.Actions.RetryForm = "retry-now"
		}
		rows = append(rows, row)
	}
	for _, c := range h.Queue.Health.Causes {
		if c.Kind == inspect.QueueFull || c.Kind == inspect.QueueLate {
			rows = append(rows, waitRow{Cause: c})
		}
	}
	return rows
}

// DeviceCauses returns what is wrong with the queue's own devices. It leaves out a fault that a reason to wait already gives.
func (h queueHead) DeviceCauses() (causes []inspect.Cause) {
	for _, c := range h.causes {
		mentioned := c.Fault != nil && c.Fault.Waiting != nil && slices.ContainsFunc(h.Queue.Waits, func(wait inspect.Cause) bool {
			return wait.Blocker != nil && wait.Blocker.ID == c.Fault.Waiting.Message
		})
		if c.Queue == h.Queue.Name && c.Device != "" && !mentioned {
			causes = append(causes, c)
		}
	}
	return causes
}

// BlockerActions returns the buttons for the message that this one waits for, or nil if there is no such other message.
func (p messagePage) BlockerActions() *blockerActions {
	if p.Blocker == nil || p.Blocker.ID == p.ID {
		return nil
	}
	return queueHead{Here: "/messages/" + formatID(p.ID), queueRules: p.queueRules}.blockerActions(p.Blocker)
}
