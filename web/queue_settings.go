package web

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func (s queueServer) settingsRoutes() []route.Route {
	return []route.Route{
		route.Page(queuePattern+"/settings", auth.Viewer, s.showSettings),
		route.Get(apiQueue+"/settings", auth.Viewer,
			"Gives a queue's effective settings, retention and next windows. "+
				"A value is text as in a channel file, and empty if the setting is off or has no limit.",
			ofQueue(s.Server, func(_ *http.Request, q *operate.Queue) (queueSettingsJSON, error) {
				if err := q.CheckLoaded(); err != nil {
					return queueSettingsJSON{}, err
				}
				return settingsToJSON(q), nil
			})),
	}
}

type queueSettingsJSON struct {
	Settings          []settingJSON   `json:"settings"`
	Retention         []retentionJSON `json:"retention"`
	Windows           []windowJSON    `json:"windows"`
	MinGap            string          `json:"min_gap,omitempty"`
	NextMaintenanceAt time.Time       `json:"next_maintenance_at,omitzero"`
}

type settingJSON struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default bool   `json:"default"`
	Meaning string `json:"meaning"`
}

type retentionJSON struct {
	State record.State `json:"state"`
	For   string       `json:"for"`
	From  string       `json:"from"`
}

type windowJSON struct {
	Effect   string    `json:"effect"`
	MinGap   string    `json:"min_gap,omitempty"`
	Cron     string    `json:"cron"`
	For      string    `json:"for"`
	Zone     string    `json:"zone"`
	Open     bool      `json:"open"`
	OpensAt  time.Time `json:"opens_at,omitzero"`
	ClosesAt time.Time `json:"closes_at,omitzero"`
}

func settingsToJSON(q *operate.Queue) queueSettingsJSON {
	s := q.Settings(time.Now())
	return queueSettingsJSON{
		Settings:          route.Map(s.Settings, func(e config.Effective) settingJSON { return settingJSON(e) }),
		Retention:         route.Map(s.Retention, retentionToJSON),
		Windows:           route.Map(s.Windows, windowToJSON),
		MinGap:            formatGap(s.Gap),
		NextMaintenanceAt: s.NextMaintenance.UTC(),
	}
}

func retentionToJSON(k inspect.Retention) retentionJSON {
	out := retentionJSON{State: k.State, From: "server"}
	if k.For != 0 {
		out.For = units.FormatDuration(k.For)
	}
	if k.Own {
		out.From = "queue"
	}
	return out
}

func windowToJSON(w inspect.Window) windowJSON {
	out := windowJSON{
		Effect: "throttle", MinGap: formatGap(w.Gap), Cron: w.Cron, For: units.FormatDuration(w.For), Zone: cmp.Or(w.Zone, "UTC"),
		Open: w.Opens.IsZero(), OpensAt: w.Opens.UTC(), ClosesAt: w.Closes.UTC(),
	}
	if w.Disables {
		out.Effect = "disabled"
	}
	return out
}

// formatGap gives no text where there is no throttle.
func formatGap(gap time.Duration) string {
	if gap == 0 {
		return ""
	}
	return units.FormatDuration(gap)
}

func (s queueServer) showSettings(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "settings")
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "settings", struct {
		queueHead
		InForce queueSettingsJSON
	}{head, settingsToJSON(q)})
}
