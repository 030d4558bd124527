package telemetry

import (
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// An Event is a line of a node's log that is stored in the database.
type Event struct {
	record.LogPosition
	Level slog.Level
	// Channel is empty for an event of the system.
	Node, Kind, Channel, Device, Text string
	Attributes                        map[string]string
}

// An EventFilter selects events. An empty field matches all.
type EventFilter struct {
	Channel, Kind, Node string
	// System selects the events that belong to no channel.
	System bool
	// Level is the lowest level that matches.
	Level slog.Level
	// Text is text to find in an event's text, kind, device or attribute values. Letter case is ignored.
	Text string
	// SkipsAttributes keeps Text from matching attributes.
	SkipsAttributes bool
	// SkipsRestricted leaves out the attribute that only administrators may read.
	SkipsRestricted bool
	Since           time.Time
}
