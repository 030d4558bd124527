// Package web serves an engine's operations over HTTP: as a JSON API behind a
// bearer token, and as a console behind a sign-in.
package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/sso"
)

// Options are a server's settings.
type Options struct {
	// Token is the built-in administrator's bearer token. If it is empty, only users' API tokens work.
	Token string
	// OIDC is nil if there is no provider to sign in with.
	OIDC *sso.Provider
	Log  *slog.Logger
	// Connections is the cap on the listener's connections, of which intake may keep half busy: [DefaultConnections].
	Connections int
}

// A Server is the API and the console of one engine.
type Server struct {
	engine        *engine.Engine
	token         string
	log           *slog.Logger
	accounts      engine.Accounts
	oidc          *sso.Provider
	links, setups *tickets
	attempts      *attempts
	views         recentSet
	scrapers      recentSet
	assets        assets
	pages         pages
	intakes       chan struct{}
	router        *chi.Mux
}

// New returns a server for e. It starts nothing, and needs no closing.
func New(e *engine.Engine, o Options) *Server {
	s := &Server{
		engine: e, token: o.Token, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		accounts: e.Accounts(), oidc: o.OIDC, links: newTickets(maxLinks), setups: newTickets(maxLinks), attempts: newAttempts(),
		assets: loadAssets(), router: chi.NewRouter(), intakes: make(chan struct{}, max(1, cmp.Or(o.Connections, DefaultConnections)/2)),
	}
	s.pages = parsePages(s.assets)

	s.router.Use(s.recoverPanics, setPolicy, s.refuseCrossOrigin)
	s.router.NotFound(s.handle(s.require(viewer, s.noRoute)))
	s.router.MethodNotAllowed(s.handle(s.require(viewer, s.noRoute)))
	for _, rt := range s.routes() {
		s.mount(rt)
	}
	return s
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

func (s *Server) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			s.fail(w, r, err)
		}
	}
}

// isAPI reports whether r is answered in JSON, and not with a page.
func isAPI(r *http.Request) bool {
	path := r.URL.Path
	return strings.HasPrefix(path+"/", "/api/") || path == "/healthz" || path == "/readyz" || isForTools(path)
}

// isForTools reports whether path is outside the API's root, and takes a token as the API does.
func isForTools(path string) bool {
	return path == metricsPath || strings.HasPrefix(path, profilesPath)
}

func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if s.router.Match(chi.NewRouteContext(), method, r.URL.EscapedPath()) {
			w.Header().Add("Allow", method)
		}
	}
	if allowed := w.Header().Values("Allow"); len(allowed) > 0 {
		return refuse(http.StatusMethodNotAllowed, "this address takes %s, not %.16s", strings.Join(allowed, " or "), r.Method)
	}
	return refuse(http.StatusNotFound, "there is nothing at %.200q", r.URL.Path)
}

// queue returns the queue that r's path names.
func (s *Server) queue(r *http.Request) (*engine.Queue, error) {
	return s.engine.FindQueue(r.Context(), chi.URLParam(r, "channel"), chi.URLParam(r, "queue"))
}

// loadedQueue is [Server.queue] for what a queue that is gone cannot do.
func (s *Server) loadedQueue(r *http.Request) (*engine.Queue, error) {
	q, err := s.queue(r)
	if err != nil {
		return nil, err
	}
	return q, q.CheckLoaded()
}
