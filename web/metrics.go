package web

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/internal/metrics"
	"github.com/sluice-engine/sluice/repository"
)

const (
	metricsPath = "/metrics"
	// scraperPatience is how long the database may take to confirm a token that it has confirmed before.
	scraperPatience = time.Second
)

func (s *Server) metricsRoutes() []route {
	serve := metrics.Handler(s.engine)
	return []route{
		raw(http.MethodGet, metricsPath, viewer, "Gives this node's metrics to Prometheus.", func(w http.ResponseWriter, r *http.Request) error {
			serve.ServeHTTP(w, r)
			return nil
		}).gives(http.StatusOK, content{media: "text/plain"}),
	}
}

// tokenHolder returns who has the request's API token, or the zero Holder.
// Tokens are kept in the database, and the metrics must tell of its outage. So
// while it is away, a token that has read them within [foldTime] may go on doing that.
func (s *Server) tokenHolder(r *http.Request) (repository.Holder, error) {
	ctx, token := r.Context(), bearer(r)
	if r.URL.Path != metricsPath {
		return s.accounts.Bearer(ctx, token)
	}
	scraper := digest(token)
	known := s.scrapers.has(scraper)
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, scraperPatience)
		defer cancel()
	}
	holder, err := s.accounts.Bearer(ctx, token)
	if err != nil && known {
		holder, err = repository.Holder{Name: "a scraper", Role: repository.Viewer}, nil
	}
	if err == nil && holder.Name != "" {
		s.scrapers.add(scraper)
	} else if known {
		s.scrapers.remove(scraper)
	}
	return holder, err
}
