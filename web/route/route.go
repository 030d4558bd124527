// Package route has the types of the route table, and the helpers that handlers use to read requests and write responses.
// The router, the role checks, the audit log and the OpenAPI document are all made from that one table.
package route

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"

	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/web/auth"
)

// APIRoot starts the path of every route of the API.
const APIRoot = "/api/v1"

// A Handler writes a response. If it returns an error, it has written nothing.
type Handler func(http.ResponseWriter, *http.Request) error

// A Route is an address, who may use it, and what it does.
type Route struct {
	Method, Pattern string
	MinRole         auth.Role
	Serve           Handler
	// Action names the route in the audit log. A route without one gets an entry only if it shows messages.
	Action string
	// MergeAudit selects the requests whose repeats share one entry of the audit log. It may be nil.
	MergeAudit func(*http.Request) bool
	// Intake is true if programs send messages through the route.
	Intake bool

	// Summary describes the route in the OpenAPI document. Routes of the console have none.
	Summary string
	// Query lists the query parameters. Under [APIRoot], any other parameter is refused.
	Query []string

	status  int
	in, out Content
}

// A Content is a body's media type and, for JSON, its Go type.
type Content struct {
	MediaType string
	goType    reflect.Type
}

// JSON describes a body that is a T in JSON.
func JSON[T any]() Content { return Content{"application/json", reflect.TypeFor[T]()} }

// Page returns a route of the console that shows something.
func Page(pattern string, minRole auth.Role, serve Handler) Route {
	return Route{Method: http.MethodGet, Pattern: pattern, MinRole: minRole, Serve: serve}
}

// Form returns a route of the console that handles a form, and then redirects to the page that submit returns.
// That page says so if the form changed nothing.
func Form(pattern string, minRole auth.Role, action string, submit func(*http.Request, url.Values) (next string, err error)) Route {
	return RawForm(pattern, minRole, action, func(w http.ResponseWriter, r *http.Request) error {
		values, err := ReadForm(w, r)
		if err != nil {
			return err
		}
		next, err := submit(r, values)
		if err != nil {
			return err
		}
		if why := audit.From(r.Context()).Summary().NoChange; why != "" {
			auth.SetNotice(w, r, "your request changed nothing, because "+why)
		}
		return Redirect(w, LocalPath(next))
	})
}

// RawForm returns a route of the console whose handler reads the form and writes the response itself.
func RawForm(pattern string, minRole auth.Role, action string, serve Handler) Route {
	return Route{Method: http.MethodPost, Pattern: pattern, MinRole: minRole, Action: action, Serve: serve}
}

// Get returns a route of the API that responds with JSON.
func Get[Out any](pattern string, minRole auth.Role, summary string, respond func(*http.Request) (Out, error)) Route {
	return Raw(http.MethodGet, pattern, minRole, summary, func(w http.ResponseWriter, r *http.Request) error {
		out, err := respond(r)
		if err != nil {
			return err
		}
		return WriteJSON(w, http.StatusOK, out)
	}).Returns(http.StatusOK, JSON[Out]())
}

// A Located response describes something that was just created. It sets the status and the Location header. The
// zero value must return the same status, because the OpenAPI document is made from it.
type Located interface {
	Location() (status int, path string)
}

// Post returns a route of the API that accepts and returns JSON.
func Post[In, Out any](pattern string, minRole auth.Role, action, summary string, do func(*http.Request, In) (Out, error)) Route {
	status := http.StatusOK
	if located, ok := any(*new(Out)).(Located); ok {
		status, _ = located.Location()
	}
	return Raw(http.MethodPost, pattern, minRole, summary, func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := ReadJSON(w, r, &in); err != nil {
			return err
		}
		out, err := do(r, in)
		if err != nil {
			return err
		}
		if located, ok := any(out).(Located); ok {
			if _, path := located.Location(); path != "" {
				w.Header().Set("Location", path)
			}
		}
		return WriteJSON(w, status, out)
	}).Audited(action).Accepts(JSON[In]()).Returns(status, JSON[Out]())
}

// Raw returns a route of the API whose handler reads the request and writes the response itself.
func Raw(method, pattern string, minRole auth.Role, summary string, serve Handler) Route {
	return Route{Method: method, Pattern: pattern, MinRole: minRole, Summary: summary, Serve: serve}
}

// Audited records each use of the route in the audit log, under the given action.
func (r Route) Audited(action string) Route {
	r.Action = action
	return r
}

// MergingAudit sets [Route.MergeAudit].
func (r Route) MergingAudit(selects func(*http.Request) bool) Route {
	r.MergeAudit = selects
	return r
}

// ForIntake sets [Route.Intake].
func (r Route) ForIntake() Route {
	r.Intake = true
	return r
}

// WithQuery sets [Route.Query].
func (r Route) WithQuery(names ...string) Route {
	r.Query = names
	return r
}

// Accepts describes the request's body in the OpenAPI document.
func (r Route) Accepts(in Content) Route {
	r.in = in
	return r
}

// Returns describes the successful response in the OpenAPI document.
func (r Route) Returns(status int, out Content) Route {
	r.status = status
	r.out = out
	return r
}

func (r Route) successStatus() int { return cmp.Or(r.status, http.StatusOK) }
