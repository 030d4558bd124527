package web

import (
	"fmt"
	"net/http"
	"time"
)

const sessionCookie = "session"

func sessionCode(r *http.Request) string { return readCookie(r, sessionCookie) }

func readCookie(r *http.Request, kind string) string {
	cookie, err := r.Cookie(cookieName(r, kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// cookieName depends on the port, since browsers share cookies among all servers on a host.
func cookieName(r *http.Request, kind string) string {
	host := digest(r.Host)
	return fmt.Sprintf("sluice_%s_%x", kind, host[:4])
}

// setCookie sets a cookie for a time, or removes it if that is negative.
func setCookie(w http.ResponseWriter, r *http.Request, kind, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r, kind), Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// A forged header can only make the forger's own cookie stricter.
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}
