package web

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/metrics"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	metricsPath = "/metrics"
	// scraperTimeout is how long to wait for the database to confirm a token that it has confirmed recently.
	scraperTimeout = time.Second
)

func (s systemServer) metricsRoutes() []route.Route {
	handler := metrics.Handler(s.node)
	serve := func(w http.ResponseWriter, r *http.Request) error {
		handler.ServeHTTP(w, r)
		return nil
	}
	return []route.Route{
		route.Raw(http.MethodGet, metricsPath, auth.Viewer,
			"Gives this node's metrics to Prometheus. A node serves four scrapes at once. "+
				"While the database is down, a scrape takes up to 3 seconds, and a token that scraped in the last 10 minutes still works.",
			serve).
			Returns(http.StatusOK, route.Content{MediaType: "text/plain"}),
	}
}

// tokenIdentity returns the owner of the request's API token, or the zero value. Tokens are stored in the
// database, but the metrics must be able to report that it is down. So during an outage, a token that read the
// metrics in the last 10 minutes may still read them.
func (s *Server) tokenIdentity(r *http.Request) (account.Identity, error) {
	ctx := r.Context()
	token := auth.BearerToken(r)
	if r.URL.Path != metricsPath {
		return s.accounts.Bearer(ctx, token)
	}
	scraper := auth.Digest(token)
	known := s.scrapers.Has(scraper)
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, scraperTimeout)
		defer cancel()
	}
	identity, err := s.accounts.Bearer(ctx, token)
	if err != nil && known {
		identity = account.Identity{Name: "a scraper", Role: account.Viewer}
		err = nil
	}
	if err == nil && identity.Name != "" {
		s.scrapers.Add(scraper)
	} else if known {
		s.scrapers.Remove(scraper)
	}
	return identity, err
}
