package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

const eventPage, maxEventPage = 50, 1000

// An EventListing asks for a page of the event log.
type EventListing struct {
	telemetry.EventFilter
	// Until is zero for now.
	Until  time.Time
	Cursor string
	Limit  int
}

// An EventPage is some events, the newest first. It may be short, or empty, and still have a page after it.
type EventPage struct {
	Events []telemetry.Event
	// Cursor leads to the next page, and Reached is how far back this one has looked. Both are zero at the end.
	Cursor  string
	Reached time.Time
}

// Events returns a page of what all nodes have logged. For a viewer
// it searches no attributes, and gives only those that cannot have content.
func (in *Inspector) Events(ctx context.Context, l EventListing) (EventPage, error) {
	before, err := cursor.ParsePosition(l.Cursor, l.Until, "the event log")
	switch {
	case err != nil:
		return EventPage{}, err
	case l.Limit > maxEventPage:
		return EventPage{}, errs.New(errs.ErrInvalid, "a page of the event log has at most %d events", maxEventPage)
	case l.System && l.Channel != "":
		return EventPage{}, errs.New(errs.ErrInvalid, "ask for a channel's events or for the system's, not both")
	}
	events, next, err := monitor.Events(ctx, in.db, in.policy.eventFilter(l.EventFilter), before, cmp.Or(l.Limit, eventPage))
	page := EventPage{Events: in.policy.events(events), Cursor: cursor.FormatPosition(next), Reached: next.At}
	return page, errs.Database(err)
}

// EventChoices returns the kinds and the channels that occur in the event log, sorted.
func (in *Inspector) EventChoices(ctx context.Context) (kinds, channels []string, err error) {
	kinds, channels, err = monitor.EventChoices(ctx, in.db)
	return kinds, channels, errs.Database(err)
}
