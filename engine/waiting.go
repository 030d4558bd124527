package engine

import (
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// queueWaits says why a queue isn't moving. head is its first queued message, if it has one.
func queueWaits(s repository.QueueStatus, head *repository.Summary) string {
	switch {
	case s.Pause != nil:
		return paused("The queue", s.Pause)
	case head == nil:
		return ""
	case s.Owner == "":
		return "No node is dispatching the queue."
	case !head.DueAt.IsZero():
		return fmt.Sprintf("Message %d is %s", head.ID, retrying(head))
	}
	return ""
}

// messageWaits says why a waiting message isn't moving.
func messageWaits(m *repository.Summary, q *QueueStatus) string {
	switch {
	case m.State == repository.Delayed:
		return fmt.Sprintf("The device %s has delayed it until %s.", m.Device, clock(m.DueAt))
	case q.Pause == nil && !m.DueAt.IsZero():
		return "It is " + retrying(m)
	case q.WaitingReason != "":
		return q.WaitingReason
	case q.Head != m.ID:
		return "It is waiting for its turn."
	}
	return "It is being processed."
}

func paused(what string, p *repository.Pause) string {
	if p.Reason == "" {
		return fmt.Sprintf("%s was paused by %s at %s.", what, p.By, clock(p.At))
	}
	return fmt.Sprintf("%s was paused by %s at %s: %s.", what, p.By, clock(p.At), p.Reason)
}

func retrying(m *repository.Summary) string {
	return fmt.Sprintf("retrying the device %s after attempt %d (%s); the next try is at %s.", m.Device, m.Attempts, m.Reason, clock(m.DueAt))
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
