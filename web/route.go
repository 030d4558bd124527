package web

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine"
)

const (
	apiRoot        = "/api/v1"
	channelPattern = "/channels/{channel}"
	queuePattern   = channelPattern + "/queues/{queue}"
	apiQueue       = apiRoot + queuePattern
)

// routes lists all that the server answers. The router, the checks of roles,
// the audit log and the OpenAPI document are made from it.
func (s *Server) routes() []route {
	return slices.Concat(
		s.openRoutes(),
		s.metricsRoutes(),
		s.profileRoutes(),
		s.signInRoutes(),
		s.userRoutes(),
		s.accountRoutes(),
		s.auditRoutes(),
		s.eventRoutes(),
		s.overviewRoutes(),
		s.alertRoutes(),
		s.messageRoutes(),
		s.sendRoutes(),
		s.trialRoutes(),
		s.testCaseRoutes(),
		s.browseRoutes(),
		s.jobRoutes(),
		s.actionRoutes(),
		s.controlRoutes(),
		s.unblockRoutes(),
		s.channelRoutes(),
		s.reloadRoutes(),
		s.settingsRoutes(),
		s.strandedRoutes(),
		s.transferRoutes(),
		s.sqsRoutes(),
		s.remoteRoutes(),
		s.nodeRoutes(),
	)
}

// A handler writes an answer, or writes nothing and returns why.
type handler func(http.ResponseWriter, *http.Request) error

// A route is an address, who may use it, and what it does.
type route struct {
	method, pattern string
	least           role
	serve           handler
	// action names the route in the audit log. Without one it is not recorded.
	action string
	// folds picks the requests whose repeats share an entry of the audit log. It may be nil.
	folds func(*http.Request) bool
	// intake says that programs bring messages by it.
	intake bool

	// The rest describes a route of the API. Any query parameter but those named is refused.
	summary string
	query   []string
	status  int
	in, out content
}

// A content is a body's media type and, for JSON, its Go type.
type content struct {
	media string
	shape reflect.Type
}

func jsonOf[T any]() content { return content{"application/json", reflect.TypeFor[T]()} }

// page is a route of the console that shows something.
func page(pattern string, least role, serve handler) route {
	return route{method: http.MethodGet, pattern: pattern, least: least, serve: serve}
}

// form is a route of the console that does what a form asks, and leads to the page that submit returns.
func form(pattern string, least role, action string, submit func(*http.Request, url.Values) (next string, err error)) route {
	return route{method: http.MethodPost, pattern: pattern, least: least, action: action, serve: func(w http.ResponseWriter, r *http.Request) error {
		values, err := readForm(w, r)
		if err != nil {
			return err
		}
		next, err := submit(r, values)
		if err != nil {
			return err
		}
		return redirect(w, localPath(next))
	}}
}

// get is a route of the API that answers in JSON.
func get[Out any](pattern string, least role, summary string, answer func(*http.Request) (Out, error)) route {
	return raw(http.MethodGet, pattern, least, summary, func(w http.ResponseWriter, r *http.Request) error {
		out, err := answer(r)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, out)
	}).gives(http.StatusOK, jsonOf[Out]())
}

// A located answer is something new, with a status and an address of its own. Both follow from its type alone, but for the id.
type located interface {
	location() (status int, path string)
}

// post is a route of the API that takes and gives JSON.
func post[In, Out any](pattern string, least role, action, summary string, do func(*http.Request, In) (Out, error)) route {
	status := http.StatusOK
	if made, ok := any(*new(Out)).(located); ok {
		status, _ = made.location()
	}
	return raw(http.MethodPost, pattern, least, summary, func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := readJSON(w, r, &in); err != nil {
			return err
		}
		out, err := do(r, in)
		if err != nil {
			return err
		}
		if made, ok := any(out).(located); ok {
			if _, path := made.location(); path != "" {
				w.Header().Set("Location", path)
			}
		}
		return writeJSON(w, status, out)
	}).audited(action).takes(jsonOf[In]()).gives(status, jsonOf[Out]())
}

// raw is a route of the API that reads and writes for itself.
func raw(method, pattern string, least role, summary string, serve handler) route {
	return route{method: method, pattern: pattern, least: least, summary: summary, serve: serve}
}

func (r route) audited(action string) route { r.action = action; return r }
func (r route) with(query ...string) route  { r.query = query; return r }
func (r route) takes(in content) route      { r.in = in; return r }

func (r route) folding(picks func(*http.Request) bool) route { r.folds = picks; return r }

func (r route) gives(status int, out content) route {
	r.status, r.out = status, out
	return r
}

// inQueue adapts a function on the queue that the path names, for [form] or [post].
func inQueue[In, Out any](s *Server, do func(*http.Request, *engine.Queue, In) (Out, error)) func(*http.Request, In) (Out, error) {
	return func(r *http.Request, in In) (out Out, err error) {
		q, err := s.queue(r)
		if err != nil {
			return out, err
		}
		return do(r, q, in)
	}
}

// ofQueue is [inQueue] for [get].
func ofQueue[Out any](s *Server, answer func(*http.Request, *engine.Queue) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (Out, error) {
		return inQueue(s, func(r *http.Request, q *engine.Queue, _ struct{}) (Out, error) { return answer(r, q) })(r, struct{}{})
	}
}

// mount puts a route on the router, behind its checks.
func (s *Server) mount(rt route) {
	serve := s.recorded(rt.action, rt.serve)
	if rt.folds != nil {
		serve = s.folded(rt, serve)
	}
	checked := s.require(rt.least, func(w http.ResponseWriter, r *http.Request) error {
		if strings.HasPrefix(rt.pattern, apiRoot) {
			if err := checkQuery(r.URL.RawQuery, rt.query); err != nil {
				return err
			}
		}
		return serve(w, r)
	})
	if rt.intake {
		checked = s.asIntake(checked)
	}
	s.router.Method(rt.method, rt.pattern, s.handle(checked))
}

func (r route) success() int { return cmp.Or(r.status, http.StatusOK) }
