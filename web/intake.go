package web

import (
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/web/route"
)

// DefaultConnections is the cap on connections to the API and the console, unless one is given.
const DefaultConnections = 1000

// asIntake limits requests that bring messages to half of the listener's connections. It also keeps them out of
// the console pool, even for their token check and audit entry.
func (s *Server) asIntake(serve route.Handler) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		select {
		case s.intakes <- struct{}{}:
			defer func() { <-s.intakes }()
		default:
			w.Header().Set("Connection", "close")
			return route.Busy(w, "too many concurrent requests are sending messages")
		}
		return serve(w, r.WithContext(operate.IntakeContext(r.Context())))
	}
}

// readMessages reads a body for a queue, within the node's memory budget. The caller releases the reservation.
func readMessages(w http.ResponseWriter, r *http.Request, q *operate.Queue, limit devices.Size) ([]byte, devices.Hold, error) {
	body, reservation, err := budget.ReadRequest(r.Context(), q.Room, w, r, limit)
	return body, reservation, route.BodyError(w, err, limit)
}

// reserveMemory is [readMessages] for a handler that reads the body itself.
func reserveMemory(w http.ResponseWriter, r *http.Request, q *operate.Queue, limit devices.Size) (devices.Hold, error) {
	size := limit
	if r.ContentLength >= 0 {
		size = min(size, devices.Size(r.ContentLength))
	}
	reservation, err := budget.ReserveForClient(r.Context(), q.Room, size)
	return reservation, route.BodyError(w, err, limit)
}
