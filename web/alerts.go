package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

func (s *Server) alertRoutes() []route {
	return []route{
		get(apiRoot+"/alerts", viewer, "Lists the open alerts, and the destinations that their notices do not reach.", s.getAlerts),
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
	// Clearing says that the condition is gone, but not yet for long enough.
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
	open, err := s.engine.OpenAlerts(ctx)
	if err != nil {
		return alertListJSON{}, err
	}
	stuck, err := s.engine.StuckNotices(ctx)
	return alertListJSON{
		Alerts: each(open, func(a repository.Alert) alertJSON {
			return alertJSON{a.ID, a.Channel, a.Queue, a.Name, a.Condition, a.Summary, a.OpenedAt.UTC(), !a.TurningAt.IsZero()}
		}),
		Failing: each(stuck, func(n repository.Notice) stuckNoticeJSON {
			return stuckNoticeJSON{n.Channel, n.Queue, n.Destination, n.Waiting, n.CreatedAt.UTC(), n.Attempts, n.Failure}
		}),
	}, err
}

// An alertPanel is the alerts at the top of a page.
type alertPanel struct {
	alertListJSON
	// OneQueue says that the page is that of the alerts' queue.
	OneQueue bool
}

// alertPanel returns the alerts of a queue or a channel. An empty name stands for all.
func (s *Server) alertPanel(ctx context.Context, channel, queue string) (alertPanel, error) {
	all, err := s.alerts(ctx)
	elsewhere := func(c, q string) bool { return c != channel || queue != "" && q != queue }
	if channel != "" {
		all.Alerts = slices.DeleteFunc(all.Alerts, func(a alertJSON) bool { return elsewhere(a.Channel, a.Queue) })
		all.Failing = slices.DeleteFunc(all.Failing, func(n stuckNoticeJSON) bool { return elsewhere(n.Channel, n.Queue) })
	}
	return alertPanel{all, queue != ""}, err
}

func (p alertPanel) isOpenIn(channel string) bool {
	return slices.ContainsFunc(p.Alerts, func(a alertJSON) bool { return a.Channel == channel })
}

// Any reports whether there is something to show.
func (p alertPanel) Any() bool { return len(p.Alerts)+len(p.Failing) > 0 }
