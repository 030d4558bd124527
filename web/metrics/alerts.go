package metrics

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
)

// alerts adds the open alerts and the destinations that fail. What the database does not give in time is left out.
func (s scrape) alerts(in *inspect.Inspector) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if alerts, err := in.OpenAlerts(ctx); err == nil {
		open := s.gauge("alert_open", "1 for each alert that is open. The same on every node.", "channel", "queue", "alert")
		for _, a := range alerts {
			open(1, a.Channel, a.Queue, a.Name)
		}
	}
	if notices, err := in.StuckNotices(ctx); err == nil {
		stuck := s.gauge("alert_notices_stuck", "Notices that wait for a destination that fails. The same on every node.", "channel",
			"queue", "destination")
		for _, n := range notices {
			stuck(float64(n.Waiting), n.Channel, n.Queue, n.Destination)
		}
	}
}
