package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/route"
	"github.com/sluice-engine/sluice/web/sqs"
)

const (
	channelPattern = "/channels/{channel}"
	queuePattern   = channelPattern + "/queues/{queue}"
	apiQueue       = route.APIRoot + queuePattern
)

// routes returns the route table. The router, the role checks, the audit log and the OpenAPI document are made
// from it.
func (s *Server) routes() []route.Route {
	sqsServer := &sqs.Server{As: s.as, Render: s.render}
	return slices.Concat(
		systemServer{s}.healthRoutes(),
		systemServer{s}.metricsRoutes(),
		systemServer{s}.profileRoutes(),
		signInServer{s}.signInRoutes(),
		userServer{s}.userRoutes(),
		userServer{s}.accountRoutes(),
		auditServer{s}.auditRoutes(),
		eventServer{s}.eventRoutes(),
		overviewServer{s}.overviewRoutes(),
		totalsServer{s}.totalsRoutes(),
		s.alertRoutes(),
		messageServer{s}.messageRoutes(),
		sendServer{s}.sendRoutes(),
		messageServer{s}.trialRoutes(),
		messageServer{s}.testCaseRoutes(),
		queueServer{s}.browseRoutes(),
		actionServer{s}.jobRoutes(),
		actionServer{s}.actionRoutes(),
		erasureServer{s}.erasureRoutes(),
		queueServer{s}.controlRoutes(),
		actionServer{s}.commandRoutes(),
		channelServer{s}.channelRoutes(),
		nodeServer{s}.reloadRoutes(),
		queueServer{s}.settingsRoutes(),
		channelServer{s}.strandedRoutes(),
		transferServer{s}.transferRoutes(),
		sqsServer.Routes(),
		sendServer{s}.remoteRoutes(),
		nodeServer{s}.nodeRoutes(),
	)
}

// mount adds a route to the router, with its checks and its auditing.
func (s *Server) mount(rt route.Route) {
	serve := s.withAudit(rt)
	checked := s.require(rt.MinRole, func(w http.ResponseWriter, r *http.Request) error {
		if strings.HasPrefix(rt.Pattern, route.APIRoot) {
			if err := checkQuery(r.URL.RawQuery, rt.Query); err != nil {
				return err
			}
		}
		return serve(w, r)
	})
	if rt.Intake {
		checked = s.asIntake(checked)
	}
	var handler http.Handler = s.handle(checked)
	if rt.Method == http.MethodPost && !strings.HasPrefix(rt.Pattern, route.APIRoot) {
		handler = route.KeepForm(handler)
	}
	s.router.Method(rt.Method, rt.Pattern, handler)
}

// inQueue adapts a function for [route.Form] or [route.Post]. It passes the queue that the path names.
func inQueue[In, Out any](s *Server, do func(*http.Request, *operate.Queue, In) (Out, error)) func(*http.Request, In) (Out, error) {
	return func(r *http.Request, in In) (out Out, err error) {
		q, err := s.queue(r)
		if err != nil {
			return out, err
		}
		return do(r, q, in)
	}
}

// ofQueue is [inQueue] for [route.Get].
func ofQueue[Out any](s *Server, respond func(*http.Request, *operate.Queue) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (out Out, err error) {
		q, err := s.queue(r)
		if err != nil {
			return out, err
		}
		return respond(r, q)
	}
}

func (s *Server) getOpenAPI(*http.Request) (map[string]any, error) {
	return s.withServerURL(route.OpenAPI(s.routes())), nil
}
