package web

import (
	"errors"
	"net/http"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// systemServer serves health checks, assets, metrics and profiles.
type systemServer struct{ *Server }

// healthRoutes need no credentials. They also serve the static files.
func (s systemServer) healthRoutes() []route.Route {
	return []route.Route{
		route.Get("/healthz", auth.Anyone, "Says that the process is running.",
			func(*http.Request) (healthJSON, error) { return healthJSON{"ok"}, nil }),
		route.Get("/readyz", auth.Anyone, "Answers 200 if the node can write to its database, and otherwise 503.", s.getReady),
		route.Page("/static/{name}", auth.Anyone, s.assets.serve),
	}
}

type healthJSON struct {
	Status string `json:"status"`
}

func (s systemServer) getReady(r *http.Request) (healthJSON, error) {
	err := s.node.Database().Ready(r.Context())
	if errors.Is(err, health.ErrRefusesWrites) || errors.Is(err, health.ErrWorkFails) {
		return healthJSON{}, err
	}
	if err != nil {
		// The cause may name the database's host and user, and this route needs no credentials.
		return healthJSON{}, errNoDatabase
	}
	return healthJSON{"ready"}, nil
}
