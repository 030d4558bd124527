package web

import (
	"net/http"
)

// openRoutes answer without credentials, as do those that sign someone in.
func (s *Server) openRoutes() []route {
	return []route{
		get("/healthz", anyone, "Says that the process lives.", func(*http.Request) (healthJSON, error) { return healthJSON{"ok"}, nil }),
		get("/readyz", anyone, "Says that the node has its database.", s.getReady),
		page("/static/{name}", anyone, s.assets.serve),
	}
}

type healthJSON struct {
	Status string `json:"status"`
}

func (s *Server) getReady(r *http.Request) (healthJSON, error) {
	if s.engine.Ready(r.Context()) != nil {
		// The cause may name the database's host and user, and anyone may ask here.
		return healthJSON{}, refuse(http.StatusServiceUnavailable, "the database did not answer")
	}
	return healthJSON{"ready"}, nil
}
