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
	err := s.engine.Ready(r.Context())
	if errors.Is(err, engine.ErrRefusesWrites) || errors.Is(err, engine.ErrWorkFails) {
		return healthJSON{}, err
	}
	if err != nil {
		// The cause may name the database's host and user, and anyone may ask here.
		return healthJSON{}, errNoDatabase
	}
	return healthJSON{"ready"}, nil
}
