package web

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/engine"
)

// openRoutes answer without credentials, as do those that sign someone in.
func (s *Server) openRoutes() []route {
	return []route{
		get("/healthz", anyone, "Says that the process lives.", func(*http.Request) (healthJSON, error) { return healthJSON{"ok"}, nil }),
		get("/readyz", anyone, "Says that the node has its database, and that it takes writes.", s.getReady),
		page("/static/{name}", anyone, s.assets.serve),
	}
}

type healthJSON struct {
	Status string `json:"status"`
}

func (s *Server) getReady(r *http.Request) (healthJSON, error) {
	if err := s.engine.Ready(r.Context()); errors.Is(err, engine.ErrRefusesWrites) {
		return healthJSON{}, err
	} else if err != nil {
		// The cause may name the database's host and user, and anyone may ask here.
		return healthJSON{}, errNoDatabase
	}
	return healthJSON{"ready"}, nil
}
