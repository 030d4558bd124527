package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// latestEventCount is how many events a channel's page shows.
const latestEventCount = 5

func (s *Server) eventRoutes() []route {
	return []route{
		page("/events", viewer, s.showEvents),
		get(apiRoot+"/events", viewer, "Lists the events of the channels and the system, the newest first.", s.getEvents).
			with("channel", "system", "level", "kind", "node", "q", "since", "until", "cursor", "limit"),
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

func eventToJSON(e repository.Event) eventJSON {
	return eventJSON{e.At.UTC(), e.Node, strings.ToLower(e.Level.String()), e.Kind, e.Channel, e.Device, e.Text, e.Attributes}
}

// Tone is the state whose colour the level takes.
func (e eventJSON) Tone() string {
	return cmp.Or(map[string]string{"warn": "delayed", "error": "errored"}[e.Level], "filtered")
}

type eventsJSON struct {
	Events     []eventJSON `json:"events"`
	NextCursor string      `json:"next_cursor,omitempty"`
	// SearchedBackTo is how far the answer reaches, if older events remain.
	SearchedBackTo time.Time `json:"searched_back_to,omitzero"`
}

func parseEventListing(query url.Values) (l engine.EventListing, err error) {
	l.Channel, l.Kind, l.Node, l.Text = query.Get("channel"), query.Get("kind"), strings.TrimSpace(query.Get("node")), strings.TrimSpace(query.Get("q"))
	system, level := query.Get("system"), query.Get("level")
	if !slices.Contains([]string{"", "true", "false"}, system) {
		return l, invalid(`"system" is true or false, not %.64q`, system)
	}
	var known bool
	if l.Level, known = map[string]slog.Level{"": slog.LevelInfo, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}[level]; !known {
		return l, invalid(`"level" is info, warn or error, not %.64q`, level)
	}
	l.System, l.Cursor = system == "true", query.Get("cursor")
	if l.Since, err = parseMoment("since", query.Get("since")); err != nil {
		return l, err
	}
	if l.Until, err = parseMoment("until", query.Get("until")); err != nil {
		return l, err
	}
	l.Limit, err = parseLimit(query.Get("limit"))
	return l, err
}

func (s *Server) listEvents(r *http.Request, query url.Values) (eventsJSON, error) {
	l, err := parseEventListing(query)
	if err != nil {
		return eventsJSON{}, err
	}
	p, err := s.engine.Events(r.Context(), l)
	return eventsJSON{each(p.Events, eventToJSON), p.Cursor, p.Reached.UTC()}, err
}

func (s *Server) getEvents(r *http.Request) (eventsJSON, error) {
	return s.listEvents(r, r.URL.Query())
}

func (s *Server) latestEvents(r *http.Request, channel string) ([]eventJSON, error) {
	p, err := s.engine.Events(r.Context(), engine.EventListing{EventFilter: repository.EventFilter{Channel: channel}, Limit: latestEventCount})
	return each(p.Events, eventToJSON), err
}

type eventsPage struct {
	eventsJSON
	Query           url.Values
	Channels, Kinds []string
	// Newest and Older are the addresses of other pages, if there are any.
	Newest, Older string
}

// systemChoice stands for the system in the page's list of channels. No channel can have this name.
const systemChoice = "(system)"

func (s *Server) showEvents(w http.ResponseWriter, r *http.Request) (err error) {
	p, query := eventsPage{Query: r.URL.Query()}, r.URL.Query()
	if query.Get("channel") == systemChoice {
		query.Del("channel")
		query.Set("system", "true")
	}
	if p.eventsJSON, err = s.listEvents(r, query); err != nil {
		return err
	}
	if p.Kinds, p.Channels, err = s.engine.EventChoices(r.Context()); err != nil {
		return err
	}
	// What the address asks for stays chosen, even if the log has nothing of it.
	p.Kinds, p.Channels = including(p.Kinds, p.Query.Get("kind")), including(slices.Insert(p.Channels, 0, systemChoice), p.Query.Get("channel"))
	p.Newest, p.Older = otherPages(r, p.NextCursor)
	return s.render(w, r, http.StatusOK, "events", p)
}

func including(choices []string, chosen string) []string {
	if chosen == "" || slices.Contains(choices, chosen) {
		return choices
	}
	return append(choices, chosen)
}
