package web

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// admin is the name of whoever has the token or a sign-in link.
const admin = "admin"

type callerKey struct{}

// caller returns the name of who is asking. It is empty on the open routes.
func caller(r *http.Request) string {
	name, _ := r.Context().Value(callerKey{}).(string)
	return name
}

// requireCaller lets through the bearer of the token and, in the console, a signed-in browser.
func (s *Server) requireCaller(next http.Handler) http.Handler {
	return s.handle(func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case s.isToken(bearer(r)), !isAPI(r) && s.hasSession(r):
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, admin)))
		case isAPI(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
			return refuse(http.StatusUnauthorized, "send the server's SLUICE_ADMIN_TOKEN in the header Authorization: Bearer TOKEN")
		case r.Method == http.MethodGet && r.URL.RequestURI() != "/":
			return redirect(w, "/sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode())
		default:
			return redirect(w, "/sign-in")
		}
		return nil
	})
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
