package web

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-engine/sluice/engine"
)

// admin is the name of whoever has the token or a sign-in link.
const admin = "admin"

// A role is how much someone may do. Each includes those before it.
type role int

const (
	anyone role = iota
	// A viewer sees keys and declared fields, and no other part of a message.
	viewer
	operator
	administrator
)

func (r role) String() string { return [...]string{"anyone", "viewer", "operator", "administrator"}[r] }

// A person is who is asking. The zero person has not signed in.
type person struct {
	Name string
	Role role
}

type callerKey struct{}

func caller(r *http.Request) person {
	who, _ := r.Context().Value(callerKey{}).(person)
	return who
}

// identify knows the bearer of the token and, in the console, a signed-in browser.
func (s *Server) identify(r *http.Request) (person, error) {
	if who, ok := s.bearers.Load(bearer(r)); ok {
		return who.(person), nil
	}
	if s.isToken(bearer(r)) || !isAPI(r) && s.hasSession(r) {
		return person{admin, administrator}, nil
	}
	return person{}, nil
}

// require lets through those who have at least the given role.
func (s *Server) require(least role, serve handler) handler {
	if least == anyone {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		who, err := s.identify(r)
		switch {
		case err != nil:
			return err
		case who.Role > anyone:
		case isAPI(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
			return refuse(http.StatusUnauthorized, "send the server's SLUICE_ADMIN_TOKEN in the header Authorization: Bearer TOKEN")
		case r.Method == http.MethodGet && r.URL.RequestURI() != "/":
			return redirect(w, "/sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode())
		default:
			return redirect(w, "/sign-in")
		}
		ctx := context.WithValue(r.Context(), callerKey{}, who)
		if who.Role < operator {
			ctx = engine.WithoutContent(ctx)
		}
		// The problem is drawn here, where the page around it knows who is asking.
		s.handle(func(w http.ResponseWriter, r *http.Request) error {
			if who.Role < least {
				return refuse(http.StatusForbidden, "this needs the role %s, and %s has the role %s", least, who.Name, who.Role)
			}
			return serve(w, r)
		})(w, r.WithContext(ctx))
		return nil
	}
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

func (s *Server) isToken(text string) bool { return sameToken(text, s.token) }

// sameToken compares digests, so that its time tells nothing, not even the token's length.
func sameToken(text, token string) bool {
	got, want := digest(strings.TrimSpace(text)), digest(strings.TrimSpace(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.TrimSpace(text) != ""
}

func (s *Server) hasSession(r *http.Request) bool { return s.sessions.redeem(sessionCode(r)) }

func sessionCode(r *http.Request) string {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// cookieName depends on the port, since browsers share cookies among all servers on a host.
func cookieName(r *http.Request) string {
	host := digest(r.Host)
	return fmt.Sprintf("sluice_session_%x", host[:4])
}

// setSession sets the cookie for maxAge seconds, or removes it if that is negative.
func setSession(w http.ResponseWriter, r *http.Request, code string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: code, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// A forged header can only make the forger's own cookie stricter.
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
