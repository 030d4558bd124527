package web

import (
	"errors"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// DefaultConnections is the cap on connections to the API and the console, unless one is given.
	DefaultConnections = 1000
	// smallBodyTime is how long a form, an order or the rest of a refused body may keep a connection.
	smallBodyTime = 10 * time.Second
)

// bringing marks a route by which programs bring messages.
func (r route) bringing() route { r.intake = true; return r }

// asIntake keeps a flood of messages to half of the connections, and off the
// console's connections to the database, even for its tokens and its audit.
func (s *Server) asIntake(serve handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		select {
		case s.intakes <- struct{}{}:
			defer func() { <-s.intakes }()
		default:
			w.Header().Set("Connection", "close")
			return busy(w, "too many requests that bring messages are in hand")
		}
		return serve(w, r.WithContext(repository.AsWork(r.Context())))
	}
}

func busy(w http.ResponseWriter, cause any) error {
	w.Header().Set("Retry-After", retryWhenFull)
	return refuse(http.StatusServiceUnavailable, "%v; try again shortly", cause)
}

// readMessages reads a body that is bound for a queue, within the node's memory budget.
func readMessages(w http.ResponseWriter, r *http.Request, q *engine.Queue, limit devices.Size) ([]byte, devices.Hold, error) {
	body, hold, err := budget.ReadRequest(r.Context(), q.Room, w, r, limit)
	return body, hold, wordBodyError(w, err, limit)
}

// takeRoom is [readMessages] for a body that its handler reads.
func takeRoom(w http.ResponseWriter, r *http.Request, q *engine.Queue, limit devices.Size) (devices.Hold, error) {
	size := limit
	if r.ContentLength >= 0 {
		size = min(size, devices.Size(r.ContentLength))
	}
	hold, err := budget.Briefly(r.Context(), q.Room, size)
	return hold, wordBodyError(w, err, limit)
}

func wordBodyError(w http.ResponseWriter, err error, limit devices.Size) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, devices.ErrBusy):
		w.Header().Set("Connection", "close") // or the answer would wait for the body
		return busy(w, err)
	case errors.As(err, new(*http.MaxBytesError)):
		return refuse(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %s", units.FormatSize(limit))
	}
	return invalid("the request's body cannot be read: %v", err)
}

// hurryBody gives what is left of a request's body smallBodyTime to arrive.
func hurryBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(smallBodyTime)) // it fails only where there is no connection
	}
}
