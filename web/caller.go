package web

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// admin is the name of a caller who has the server's own token or a sign-in link.
const admin = access.Admin

// as returns the node's operations for the caller of a request. Without a caller they show what a viewer may see.
func (s *Server) as(ctx context.Context) *operate.Operator {
	who := auth.CallerFrom(ctx)
	return s.node.As(account.Role(who.Role.String())).Noting(audit.From(ctx))
}

// identify returns the caller: by a bearer token or, in the console, by a session cookie. It returns the zero
// value if there is neither.
func (s *Server) identify(w http.ResponseWriter, r *http.Request) (auth.Caller, error) {
	identity, err := s.tokenIdentity(r)
	if identity.Suspended {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
		return auth.Caller{}, errSuspended
	}
	if err == nil && identity.Name == "" && !isAPI(r) {
		identity, err = s.accounts.Session(r.Context(), auth.SessionCode(r), s.token)
	}
	if err != nil {
		// The cause may name the database's host and user, and the caller is not known yet.
		return auth.Caller{}, errNoDatabase
	}
	if identity.Name == "" {
		correct, err := s.limiter.CheckBearer(w, r, s.token)
		if !correct {
			return auth.Caller{}, err
		}
		return auth.Caller{Name: admin, Role: auth.Administrator}, nil
	}
	return auth.Caller{Name: identity.Name, Role: auth.RoleOf(identity.Role), TokenName: identity.Token}, nil
}

var errNoDatabase = problem.New(http.StatusServiceUnavailable, "the database did not answer")

// require serves a request only if its caller has at least the given role.
func (s *Server) require(minRole auth.Role, serve route.Handler) route.Handler {
	if minRole == auth.Anyone {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		who, err := s.identify(w, r)
		switch {
		case err != nil:
			return err
		case who.Role > auth.Anyone:
		case isAPI(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
			return problem.New(http.StatusUnauthorized,
				"send a valid API token, or the server's SLUICE_ADMIN_TOKEN, in the header Authorization: Bearer TOKEN")
		case r.Method == http.MethodGet && r.URL.RequestURI() != "/":
			return route.Redirect(w, "/sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode())
		case r.Method == http.MethodPost && r.URL.Path != "/sign-out":
			return route.Redirect(w, "/sign-in?"+url.Values{"next": {s.formPages(r)[0]}, "unsent": {"yes"}}.Encode())
		default:
			return route.Redirect(w, "/sign-in")
		}
		ctx := auth.WithCaller(r.Context(), who)
		// Errors are handled here, so that the error page knows the caller.
		s.handle(func(w http.ResponseWriter, r *http.Request) error {
			if who.Role < minRole {
				refusal := problem.New(http.StatusForbidden, "this needs the role %s, and %s has the role %s", minRole, who.Name, who.Role)
				return s.auditRefusal(r, refusal)
			}
			return serve(w, r)
		})(w, r.WithContext(ctx))
		return nil
	}
}

func (s *Server) isToken(text string) bool { return auth.SameToken(text, s.token) }
