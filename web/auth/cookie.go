package auth

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/web/proxy"
)

// SessionCookie is the kind of the cookie that has a browser's session code.
const SessionCookie = "session"

// SessionCode returns the code in the request's session cookie, or "".
func SessionCode(r *http.Request) string { return cookieValue(r, cookieName(r, SessionCookie)) }

func cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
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
	setCookie(w, r, cookieName(r, kind), "/", value, lifetime)
}

func setCookie(w http.ResponseWriter, r *http.Request, name, path, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(lifetime.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: UsesHTTPS(r),
	})
}

// UsesHTTPS reports whether the browser's connection has TLS. With a form, the browser says so itself in Origin. So the
// cookie of a sign-in is Secure even behind a proxy that is not trusted.
func UsesHTTPS(r *http.Request) bool {
	return proxy.ClientOf(r).HTTPS || strings.HasPrefix(r.Header.Get("Origin"), "https://")
}
