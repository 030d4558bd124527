package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// latestEventCount is how many events a channel's page shows.
const latestEventCount = 5

// eventServer serves the event log.
type eventServer struct{ *Server }

func (s eventServer) eventRoutes() []route.Route {
	return []route.Route{
		route.Page("/events", auth.Viewer, s.showEvents),
		route.Get(route.APIRoot+"/events", auth.Viewer,
			"Lists events, newest first: 50 by default, and at most 1,000. "+
				"level is a minimum, and q searches the text, kind, device and attributes. "+
				"A call examines up to 5,000 events, so follow next_cursor even after an empty page.",
			s.getEvents).
			WithQuery("channel", "system", "level", "kind", "node", "q", "since", "until", "cursor", "limit"),
	}
}

type eventJSON struct {
	At         time.Time         `json:"at"`
	Node       string            `json:"node"`
	Level      string            `json:"level"`
	Kind       string            `json:"kind,omitempty"`
	Channel    string            `json:"channel,omitempty"`
	Device     string            `json:"device,omitempty"`
	Text       string            `json:"text"`
	Attributes map[string]string `json:"attributes"`
}

func eventToJSON(e telemetry.Event) eventJSON {
	return eventJSON{
		At:         e.At.UTC(),
		Node:       e.Node,
		Level:      strings.ToLower(e.Level.String()),
		Kind:       e.Kind,
		Channel:    e.Channel,
		Device:     e.Device,
		Text:       e.Text,
		Attributes: e.Attributes,
	}
}

// Tone is the state whose colour the level takes.
func (e eventJSON) Tone() string {
	return cmp.Or(map[string]string{"warn": "delayed", "error": "errored"}[e.Level], "filtered")
}

type eventsJSON struct {
	Events     []eventJSON `json:"events"`
	NextCursor string      `json:"next_cursor,omitempty"`
	// SearchedBackTo is the time at which the search stopped, if older events remain.
	SearchedBackTo time.Time `json:"searched_back_to,omitzero"`
}

func parseEventListing(query url.Values) (l inspect.EventListing, err error) {
	l.Channel = query.Get("channel")
	l.Kind = query.Get("kind")
	l.Node = strings.TrimSpace(query.Get("node"))
	l.Text = pasted.Trim(query.Get("q"))
	system := query.Get("system")
	level := query.Get("level")
	if !slices.Contains([]string{"", "true", "false"}, system) {
		return l, problem.Invalid(`"system" is true or false, not %.64q`, system)
	}
	var known bool
	l.Level, known = map[string]slog.Level{"": slog.LevelInfo, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}[level]
	if !known {
		return l, problem.Invalid(`"level" is info, warn or error, not %.64q`, level)
	}
	l.System = system == "true"
	l.Cursor = query.Get("cursor")
	if l.Since, l.Until, err = parseTimeRange(query); err != nil {
		return l, err
	}
	l.Limit, err = route.ParseLimit(query.Get("limit"))
	return l, err
}

func (s eventServer) listEvents(r *http.Request, query url.Values) (eventsJSON, error) {
	l, err := parseEventListing(query)
	if err != nil {
		return eventsJSON{}, err
	}
	p, err := s.as(r.Context()).Events(r.Context(), l)
	return eventsJSON{Events: route.Map(p.Events, eventToJSON), NextCursor: p.Cursor, SearchedBackTo: p.Reached.UTC()}, err
}

func (s eventServer) getEvents(r *http.Request) (eventsJSON, error) {
	return s.listEvents(r, r.URL.Query())
}

func (s *Server) latestEvents(r *http.Request, channel string) ([]eventJSON, error) {
	p, err := s.as(r.Context()).Events(r.Context(), inspect.EventListing{
		EventFilter: telemetry.EventFilter{Channel: channel},
		Limit:       latestEventCount,
	})
	return route.Map(p.Events, eventToJSON), err
}

type eventsPage struct {
	eventsJSON
	Query           url.Values
	Channels, Kinds []string
	// Newest and Older are the addresses of other pages, if there are any.
	Newest, Older string
	Note          filterNote
}

// systemChoice selects the system's events in the page's list of channels. No channel can have this name.
const systemChoice = "(system)"

func (s eventServer) showEvents(w http.ResponseWriter, r *http.Request) (err error) {
	p := eventsPage{Query: r.URL.Query()}
	query := r.URL.Query()
	if query.Get("channel") == systemChoice {
		query.Del("channel")
		query.Set("system", "true")
	}
	status := http.StatusOK
	if p.eventsJSON, err = s.listEvents(r, query); err != nil {
		var refused bool
		status, p.Note, refused = refusedFilter(err)
		if !refused {
			return err
		}
	} else {
		since, until, _ := parseTimeRange(query) // listEvents has read them
		p.Note = periodNote("/events", p.Query, since, until)
	}
	if p.Kinds, p.Channels, err = s.as(r.Context()).EventChoices(r.Context()); err != nil {
		return err
	}
	// The values in the URL stay selected, even if no event has them.
	p.Kinds = including(p.Kinds, p.Query.Get("kind"))
	p.Channels = including(slices.Insert(p.Channels, 0, systemChoice), p.Query.Get("channel"))
	p.Newest, p.Older = otherPages(r, p.NextCursor)
	return s.render(w, r, status, "events", p)
}

func including(choices []string, chosen string) []string {
	if chosen == "" || slices.Contains(choices, chosen) {
		return choices
	}
	return append(choices, chosen)
}
