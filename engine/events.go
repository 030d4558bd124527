package engine

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

const eventPage, maxEventPage = 50, 1000

// plainAttributes are those that cannot hold content. Any other is left out under [WithoutContent].
const plainAttributes = "action added alert_id at attempts build by changed done dropped ending job message_id queue removed repeats skipped trace_id unchanged varied version was"

// An EventListing asks for a page of the event log.
type EventListing struct {
	repository.EventFilter
	// Until is zero for now.
	Until  time.Time
	Cursor string
	Limit  int
}

// An EventPage is some events, the newest first. It may be short, or empty, and still have a page after it.
type EventPage struct {
	Events []repository.Event
	// Cursor leads to the next page, and Reached is how far back this one has looked. Both are zero at the end.
	Cursor  string
	Reached time.Time
}

// Events returns a page of what all nodes have logged. Under [WithoutContent]
// it searches no attributes, and gives only the plain ones.
func (e *Engine) Events(ctx context.Context, l EventListing) (EventPage, error) {
	before, err := parsePlace(l.Cursor, l.Until, "the event log")
	switch {
	case err != nil:
		return EventPage{}, err
	case l.Limit > maxEventPage:
		return EventPage{}, refuse(ErrInvalid, "a page of the event log has at most %d events", maxEventPage)
	case l.System && l.Channel != "":
		return EventPage{}, refuse(ErrInvalid, "ask for a channel's events or for the system's, not both")
	}
	l.SkipsAttributes = veiled(ctx)
	l.SkipsRestricted = !seesRestricted(ctx)
	events, next, err := e.db.Events(ctx, l.EventFilter, before, cmp.Or(l.Limit, eventPage))
	if veiled(ctx) {
		plain := strings.Fields(plainAttributes)
		for _, event := range events {
			maps.DeleteFunc(event.Attributes, func(name, _ string) bool { return !slices.Contains(plain, name) })
		}
	}
	return EventPage{events, formatPlace(next), next.At}, unavailable(err)
}

// EventChoices returns the kinds and the channels that the event log holds, each in order.
func (e *Engine) EventChoices(ctx context.Context) (kinds, channels []string, err error) {
	kinds, channels, err = e.db.EventChoices(ctx)
	return kinds, channels, unavailable(err)
}

// announce logs what an operation has done, unless it failed with err, and returns err.
func announce(log *slog.Logger, err error, text, kind string, attributes ...any) error {
	if err == nil {
		log.Info(text, append([]any{"event", kind}, attributes...)...)
	}
	return err
}
