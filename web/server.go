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
)

// Options are a server's settings.
type Options struct {
	// Token is the administrator's bearer token. If it is empty, no token works.
	Token string
	Log   *slog.Logger
}

// A Server is the API and the console of one engine.
type Server struct {
	engine          *engine.Engine
	token           string
	log             *slog.Logger
	links, sessions *tickets
	assets          assets
	pages           pages
	router          *chi.Mux
}

// New returns a server for e. It starts nothing, and needs no closing.
func New(e *engine.Engine, o Options) *Server {
	s := &Server{
		engine: e, token: o.Token, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		links: newTickets(maxLinks), sessions: newTickets(maxSessions), assets: loadAssets(), router: chi.NewRouter(),
	}
	s.pages = parsePages(s.assets)

	r := s.router
	r.Use(s.recoverPanics, setPolicy, s.refuseCrossOrigin)
	r.NotFound(s.requireCaller(s.handle(s.noRoute)).ServeHTTP)
	r.MethodNotAllowed(s.requireCaller(s.handle(s.noRoute)).ServeHTTP)
	s.routeOpen(r)
	r.Post(remotePattern, s.api(s.postRemote)) // it checks a token of its own
	s.routeAPI(r.With(s.requireCaller))
	s.routeConsole(r.With(s.requireCaller))
	return s
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

// routeOpen adds all that answers without credentials.
func (s *Server) routeOpen(r chi.Router) {
	r.Get("/healthz", s.handle(s.getHealth))
	r.Get("/readyz", s.handle(s.getReady))
	r.Get("/static/{name}", s.handle(s.assets.serve))
	r.Get("/sign-in", s.handle(s.showSignIn))
	r.Post("/sign-in", s.handle(s.signInByToken))
	r.Get("/sign-in/{code}", s.handle(s.signInByLink))
}

func (s *Server) routeAPI(r chi.Router) {
	const queue = apiRoot + queuePattern
	r.Get(apiRoot+"/channels", s.api(s.getChannels))
	r.Get(queue, s.api(s.getQueue))
	r.Post(queue+"/pause", s.api(s.postPause))
	r.Post(queue+"/resume", s.api(s.postResume))
	r.Get(queue+"/keys", s.api(s.getKeys))
	r.Post(queue+"/keys/pause", s.api(s.postPauseKey))
	r.Post(queue+"/keys/resume", s.api(s.postResumeKey))
	r.Get(queue+"/messages", s.api(s.getMessages, "state", fieldPrefix+"NAME", "q", "order", "limit", "cursor"))
	r.Post(queue+"/messages", s.api(s.postMessage, "key"))
	r.Post(queue+"/actions", s.api(s.postAction))
	r.Get(apiRoot+"/messages/{id}", s.api(s.getMessage))
	r.Get(apiRoot+"/messages/{id}/body", s.api(s.getBody, "version"))
	r.Get(apiRoot+"/jobs/{id}", s.api(s.getJob))
	r.Get(apiRoot+"/search", s.api(s.getSearch, "q", "limit"))
	s.routeSQS(r)
}

func (s *Server) routeConsole(r chi.Router) {
	r.Get("/", s.handle(s.showOverview))
	r.Get("/search", s.handle(s.showSearch))
	r.Get(queuePattern, s.handle(s.showQueue))
	r.Post(queuePattern+"/pause", s.form(submitPause))
	r.Post(queuePattern+"/resume", s.form(submitResume))
	r.Post(queuePattern+"/keys/pause", s.form(submitPauseKey))
	r.Post(queuePattern+"/keys/resume", s.form(submitResumeKey))
	r.Post(queuePattern+"/actions", s.form(submitAction))
	r.Get("/messages/{id}", s.handle(s.showMessage))
	r.Get("/messages/{id}/body", s.handle(s.getBody))
	r.Post("/sign-out", s.handle(s.signOut))
}

const (
	apiRoot      = "/api/v1"
	queuePattern = "/channels/{channel}/queues/{queue}"
)

// A handler writes an answer, or writes nothing and returns why.
type handler func(http.ResponseWriter, *http.Request) error

func (s *Server) handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			s.fail(w, r, err)
		}
	}
}

// api is [Server.handle] for a route that takes only the named query parameters.
func (s *Server) api(h handler, parameters ...string) http.HandlerFunc {
	return s.handle(func(w http.ResponseWriter, r *http.Request) error {
		if err := checkQuery(r.URL.RawQuery, parameters); err != nil {
			return err
		}
		return h(w, r)
	})
}

// isAPI reports whether r is answered in JSON, and not with a page.
func isAPI(r *http.Request) bool {
	path := r.URL.Path
	return strings.HasPrefix(path+"/", "/api/") || path == "/healthz" || path == "/readyz"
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
	return s.engine.Queue(chi.URLParam(r, "channel"), chi.URLParam(r, "queue"))
}
