package web

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// admin is the name of whoever has the server's own token or a sign-in link.
const admin = engine.Admin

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
	// token names the user's API token, if they came with one.
	token string
}

type callerKey struct{}

func caller(r *http.Request) person {
	who, _ := r.Context().Value(callerKey{}).(person)
	return who
}

// identify knows the bearer of a token and, in the console, a signed-in browser.
func (s *Server) identify(w http.ResponseWriter, r *http.Request) (person, error) {
	holder, err := s.tokenHolder(r)
	if err == nil && holder.Name == "" && !isAPI(r) {
		holder, err = s.accounts.Session(r.Context(), sessionCode(r), s.token)
	}
	if err != nil {
		// The cause may name the database's host and user, and anyone may have asked.
		return person{}, errNoDatabase
	}
	if holder.Name == "" {
		if right, err := s.attempts.bears(w, r, s.token); !right {
			return person{}, err
		}
		return person{Name: admin, Role: administrator}, nil
	}
	return person{Name: holder.Name, Role: role(slices.Index(repository.Roles(), holder.Role) + 1), token: holder.Token}, nil
}

var errNoDatabase = refuse(http.StatusServiceUnavailable, "the database did not answer")

// require lets through those who have at least the given role.
func (s *Server) require(least role, serve handler) handler {
	if least == anyone {
		return serve
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		who, err := s.identify(w, r)
		switch {
		case err != nil:
			return err
		case who.Role > anyone:
		case isAPI(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
			return refuse(http.StatusUnauthorized, "send an API token that is still good, or the server's SLUICE_ADMIN_TOKEN, in the header Authorization: Bearer TOKEN")
		case r.Method == http.MethodGet && r.URL.RequestURI() != "/":
			return redirect(w, "/sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode())
		default:
			return redirect(w, "/sign-in")
		}
		ctx := context.WithValue(r.Context(), callerKey{}, who)
		if who.Role < administrator {
			ctx = engine.WithoutRestricted(ctx)
		}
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

// clientAddress is the other end of the connection. No header is believed.
func clientAddress(r *http.Request) netip.Addr {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // all that have none share the zero address
	return address.Addr().Unmap()
}
