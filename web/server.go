package web

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/node"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/proxy"
	"github.com/sluice-engine/sluice/web/route"
)

// Options are a server's settings.
type Options struct {
	// Token is the built-in administrator's bearer token. If it is empty, only users' API tokens work.
	Token string
	// OIDC is nil if there is no provider to sign in with.
	OIDC *sso.Provider
	Log  *slog.Logger
	// Connections is the limit on the listener's connections. Requests that bring messages may use half. The default
	// is [DefaultConnections].
	Connections int
	// BasePath is the prefix of every path.
	BasePath proxy.BasePath
	// TrustedProxies are those whose forwarded headers count.
	TrustedProxies proxy.Trusted
}

// A Server is the API and the console of one engine.
type Server struct {
	node     *node.Node
	token    string
	log      *slog.Logger
	accounts access.Accounts
	oidc     *sso.Provider
	// links are the codes of sign-in links, and setups those of set-up links.
	links, setups *auth.Tickets
	limiter       *auth.Limiter
	audits        auditState
	// scrapers has the tokens that read the metrics recently.
	scrapers     auth.RecentSet
	recentTokens recentTokens
	assets       assets
	pages        pages
	// intakes is a semaphore for the requests that bring messages.
	intakes chan struct{}
	router  *chi.Mux

	basePath              proxy.BasePath
	proxies               proxy.Trusted
	untrustedProxyWarning sync.Once
}

// New returns a server for a node. It starts nothing, and needs no closing.
func New(n *node.Node, o Options) *Server {
	s := &Server{
		node:     n,
		token:    o.Token,
		log:      cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		accounts: n.Accounts,
		oidc:     o.OIDC,
		links:    auth.NewTickets(maxLinks),
		setups:   auth.NewTickets(maxLinks),
		limiter:  auth.NewLimiter(),
		assets:   loadAssets(),
		intakes:  make(chan struct{}, max(1, cmp.Or(o.Connections, DefaultConnections)/2)),
		router:   chi.NewRouter(),
		basePath: o.BasePath,
		proxies:  o.TrustedProxies,
	}
	s.pages = parsePages(s.assets)

	s.router.Use(s.recoverPanics, setSecurityHeaders, s.refuseCrossOrigin)
	s.router.NotFound(s.handle(s.require(auth.Viewer, s.noRoute)))
	s.router.MethodNotAllowed(s.handle(s.require(auth.Viewer, s.noRoute)))
	for _, rt := range s.routes() {
		s.mount(rt)
	}
	return s
}

func (s *Server) handle(h route.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			s.fail(w, r, err)
		}
	}
}

// isAPI reports whether r is answered in JSON, and not with a page.
func isAPI(r *http.Request) bool {
	path := r.URL.Path
	return strings.HasPrefix(path+"/", "/api/") || isProbe(path) || isForTools(path)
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
		if r.Method == http.MethodGet && !isAPI(r) {
			// The address is a form's, as from the browser's history.
			return route.Redirect(w, s.pagesOnPath(r)[0])
		}
		return problem.New(http.StatusMethodNotAllowed, "this address takes %s, not %.16s", strings.Join(allowed, " or "), r.Method)
	}
	return problem.New(http.StatusNotFound, "there is nothing at %.200q", r.URL.Path)
}

// queue returns the queue that r's path names.
func (s *Server) queue(r *http.Request) (*operate.Queue, error) {
	return s.as(r.Context()).FindQueue(r.Context(), chi.URLParam(r, "channel"), chi.URLParam(r, "queue"))
}

// loadedQueue is [Server.queue], but it refuses an orphaned queue.
func (s *Server) loadedQueue(r *http.Request) (*operate.Queue, error) {
	q, err := s.queue(r)
	if err != nil {
		return nil, err
	}
	return q, q.CheckLoaded()
}
