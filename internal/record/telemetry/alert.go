package telemetry

import (
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// An AlertKey names one of a queue's alerts.
type AlertKey struct {
	QueueID record.QueueID `json:"queue_id"`
	Name    string         `json:"name"`
}

// An Alert is the state of one alert rule. The zero value is a rule that is not stored yet.
type Alert struct {
	AlertKey
	Channel   string `json:"-"`
	Queue     string `json:"-"`
	Serial    int64  `json:"serial"`
	Condition string `json:"condition"`
	// ActiveAt is the last activity that an inactivity rule has seen, or else when the rule was first loaded.
	ActiveAt time.Time `json:"active_at"`
	// PendingSince is when the condition became true for a closed alert, or false for an open one. Otherwise it is zero.
	PendingSince time.Time `json:"turning_at,omitzero"`
	// The remaining fields are set while the alert is open.
	OpenedAt time.Time `json:"opened_at,omitzero"`
	ID       string    `json:"id"`
	Summary  string    `json:"summary"`
	// Notified names the destinations of the notice that the alert opened.
	Notified []string `json:"told"`
}

// IsOpen reports whether the alert has opened and not cleared.
func (a Alert) IsOpen() bool { return !a.OpenedAt.IsZero() }

// A Notice is the oldest unsent notice for one destination of one queue. The later ones wait until it is sent.
type Notice struct {
	ID                          int64
	QueueID                     record.QueueID
	Channel, Queue, Destination string
	Content                     string
	CreatedAt                   time.Time
	// Due says that no attempt is in progress, and that the wait after the last one is over.
	Due      bool
	Attempts int
	// Failure is why the last attempt failed, or empty.
	Failure string
	// Waiting counts this notice and the later ones.
	Waiting int64
}
