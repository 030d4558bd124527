package web

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// queuePath returns the address of a queue's page. Names need no escaping.
func queuePath(channel, queue string) string { return "/channels/" + channel + "/queues/" + queue }

type queuePage struct {
	Queue *engine.QueueStatus
	// Devices are those of the queue's channel.
	Devices []engine.DeviceStatus
	Keys    []repository.StoppedKey
	Listing engine.Listing
	engine.Page
	// Job is the one that the operator has just ordered, if any.
	Job *repository.Job
	// Query is what picks this view, without empty values.
	Query url.Values
}

func (s *Server) showQueue(w http.ResponseWriter, r *http.Request) error {
	q, err := s.queue(r)
	if err != nil {
		return err
	}
	page := queuePage{Query: r.URL.Query()}
	// The filter form sends its blank inputs too.
	maps.DeleteFunc(page.Query, func(name string, values []string) bool { return values[0] == "" || name == jobParameter })
	if page.Listing, err = parseListing(page.Query); err != nil {
		return err
	}
	if page.Job, err = s.followedJob(r); err != nil {
		return err
	}
	channels, err := s.engine.Channels(r.Context())
	if err != nil {
		return err
	}
	page.Devices = channels[slices.IndexFunc(channels, func(c engine.ChannelStatus) bool { return c.Name == q.Channel })].Devices
	page.Queue = page.Devices[slices.IndexFunc(page.Devices, func(d engine.DeviceStatus) bool { return d.Name == q.Name })].Queue
	if page.Keys, err = q.StoppedKeys(r.Context()); err != nil {
		return err
	}
	if page.Page, err = q.Messages(r.Context(), page.Listing); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "queue", page)
}

func (p queuePage) Path() string { return queuePath(p.Queue.Channel, p.Queue.Name) }

// With returns the address of this view's first page, with one parameter
// changed, or removed if value is empty.
func (p queuePage) With(name, value string) string {
	query := maps.Clone(p.Query)
	query.Del("cursor")
	if query.Del(name); value != "" {
		query.Set(name, value)
	}
	return (&url.URL{Path: p.Path(), RawQuery: query.Encode()}).String()
}

// Here returns this view's address.
func (p queuePage) Here() string { return p.With("cursor", p.Listing.Cursor) }

// Unfiltered returns the address of the whole tab.
func (p queuePage) Unfiltered() string {
	p.Query = url.Values{}
	return p.With("state", string(p.Listing.State))
}

// MoreKeys reports whether some stopped keys may be missing from the list.
func (p queuePage) MoreKeys() bool {
	return max(p.Queue.HeldKeys, p.Queue.PausedKeys) >= repository.MaxKeys
}

func (p queuePage) Filtered() bool { return len(p.Listing.Fields) > 0 || len(p.Listing.Contains) > 0 }

func (p queuePage) Total() (total int64) {
	for _, state := range repository.States() {
		total += p.Queue.Counts.Of(state)
	}
	return total
}
