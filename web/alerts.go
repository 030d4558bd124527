package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func (s *Server) alertRoutes() []route.Route {
	return []route.Route{
		route.Get(route.APIRoot+"/alerts", auth.Viewer, "Lists the open alerts, and the destinations to which notices cannot be delivered.",
			s.getAlerts),
	}
}

type alertListJSON struct {
	Alerts  []alertJSON       `json:"alerts"`
	Failing []stuckNoticeJSON `json:"failing_destinations"`
}

type alertJSON struct {
	ID       string    `json:"id"`
	Channel  string    `json:"channel"`
	Queue    string    `json:"queue"`
	Name     string    `json:"name"`
	When     string    `json:"when"`
	Summary  string    `json:"summary"`
	OpenedAt time.Time `json:"opened_at"`
	// Clearing is true if the condition has ended, but not long enough ago to close the alert.
	Clearing bool `json:"clearing"`
}

type stuckNoticeJSON struct {
	Channel     string    `json:"channel"`
	Queue       string    `json:"queue"`
	Destination string    `json:"destination"`
	Waiting     int64     `json:"waiting"`
	Since       time.Time `json:"since"`
	Attempts    int       `json:"attempts"`
	Cause       string    `json:"cause"`
}

func (s *Server) getAlerts(r *http.Request) (alertListJSON, error) { return s.alerts(r.Context()) }

func (s *Server) alerts(ctx context.Context) (alertListJSON, error) {
	open, err := s.as(ctx).OpenAlerts(ctx)
	if err != nil {
		return alertListJSON{}, err
	}
	stuck, err := s.as(ctx).StuckNotices(ctx)
	return alertListJSON{
		Alerts: route.Map(open, func(a telemetry.Alert) alertJSON {
			return alertJSON{
				ID:       a.ID,
				Channel:  a.Channel,
				Queue:    a.Queue,
				Name:     a.Name,
				When:     a.Condition,
				Summary:  a.Summary,
				OpenedAt: a.OpenedAt.UTC(),
				Clearing: !a.PendingSince.IsZero(),
			}
		}),
		Failing: route.Map(stuck, func(n telemetry.Notice) stuckNoticeJSON {
			return stuckNoticeJSON{
				Channel:     n.Channel,
				Queue:       n.Queue,
				Destination: n.Destination,
				Waiting:     n.Waiting,
				Since:       n.CreatedAt.UTC(),
				Attempts:    n.Attempts,
				Cause:       n.Failure,
			}
		}),
	}, err
}

// An alertPanel is the alerts at the top of a page.
type alertPanel struct {
	alertListJSON
	// OneQueue is true on the page of a single queue.
	OneQueue bool
}

// alertPanel returns the alerts of a queue or a channel. An empty name matches all.
func (s *Server) alertPanel(ctx context.Context, channel, queue string) (alertPanel, error) {
	all, err := s.alerts(ctx)
	elsewhere := func(c, q string) bool { return c != channel || (queue != "" && q != queue) }
	if channel != "" {
		all.Alerts = slices.DeleteFunc(all.Alerts, func(a alertJSON) bool { return elsewhere(a.Channel, a.Queue) })
		all.Failing = slices.DeleteFunc(all.Failing, func(n stuckNoticeJSON) bool { return elsewhere(n.Channel, n.Queue) })
	}
	return alertPanel{all, queue != ""}, err
}

// Any reports whether there is something to show.
func (p alertPanel) Any() bool { return len(p.Alerts)+len(p.Failing) > 0 }
