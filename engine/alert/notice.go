package alert

import (
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// The events that a notice reports.
const (
	Opened  = "alert.opened"
	Cleared = "alert.cleared"
)

// A Reason is why an alert cleared.
type Reason string

// The reasons.
const (
	Recovered    Reason = "recovered"
	WindowClosed Reason = "window_closed"
	Removed      Reason = "removed"
)

// A Notice reports that an alert opened or cleared. It is what a webhook or a queue gets.
type Notice struct {
	// ID is the same in each delivery attempt, and AlertID in both notices of one opening.
	ID        string    `json:"id"`
	AlertID   string    `json:"alert_id"`
	Event     string    `json:"event"`
	Channel   string    `json:"channel"`
	Queue     string    `json:"queue"`
	Name      string    `json:"name"`
	When      string    `json:"when"`
	Summary   string    `json:"summary"`
	OpenedAt  time.Time `json:"opened_at"`
	ClearedAt time.Time `json:"cleared_at,omitzero"`
	Reason    Reason    `json:"reason,omitempty"`
	// Link is the queue's page, if the server knows its own address.
	Link string `json:"link,omitempty"`
}

func newNotice(a telemetry.Alert, event string) *Notice {
	return &Notice{
		ID: a.ID + "." + event, AlertID: a.ID, Event: event, Channel: a.Channel, Queue: a.Queue,
		Name: a.Name, When: a.Condition, Summary: a.Summary, OpenedAt: a.OpenedAt.UTC(),
	}
}

func (n Notice) headline() string {
	if n.Event == Opened {
		return fmt.Sprintf("Alert opened: %s in %s/%s", n.Name, n.Channel, n.Queue)
	}
	return fmt.Sprintf("Alert cleared: %s in %s/%s", n.Name, n.Channel, n.Queue)
}

// text is the notice in words, without its headline.
func (n Notice) text() string {
	text := n.Summary
	lasted := roundedDuration(n.ClearedAt.Sub(n.OpenedAt))
	switch n.Reason {
	case Recovered:
		text = fmt.Sprintf("It is over, after %s. The last reading was: %s", lasted, text)
	case WindowClosed:
		text = fmt.Sprintf("Its window closed after %s, and the trouble may not be over. The last reading was: %s", lasted, text)
	case Removed:
		text = fmt.Sprintf("Its rule was removed after %s, and the trouble may not be over. The last reading was: %s", lasted, text)
	}
	if n.Link != "" {
		text += "\n" + n.Link
	}
	return text
}
