package auth

import (
	"fmt"
	"net/http"
	"time"
)

// SessionCookie is the kind of the cookie that has a browser's session code.
const SessionCookie = "session"

// SessionCode returns the code in the request's session cookie, or "".
func SessionCode(r *http.Request) string { return ReadCookie(r, SessionCookie) }

// ReadCookie returns the value that [SetCookie] set for a kind, or "".
func ReadCookie(r *http.Request, kind string) string {
	cookie, err := r.Cookie(cookieName(r, kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// cookieName depends on the port, since browsers share cookies among all servers on a host.
func cookieName(r *http.Request, kind string) string {
	host := Digest(r.Host)
	return fmt.Sprintf("sluice_%s_%x", kind, host[:4])
}

// SetCookie sets a cookie that scripts cannot read. A negative lifetime removes the cookie.
func SetCookie(w http.ResponseWriter, r *http.Request, kind, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r, kind), Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// A forged header can only make the forger's own cookie stricter.
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
