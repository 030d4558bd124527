package web

import (
	"errors"
	"net/http"
	"runtime/debug"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/web/problem"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// setSecurityHeaders turns off caching and content sniffing, and lets a page load only this server's files.
func setSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		// With no-referrer a form's Origin would be "null", which looks like a cross-site request over plain HTTP.
		h.Set("Referrer-Policy", "same-origin")
		next.ServeHTTP(w, r)
	})
}

func (s *Server) refuseCrossOrigin(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(s.handle(func(_ http.ResponseWriter, r *http.Request) error {
		if r.Header.Get("Sec-Fetch-Site") == "" {
			return problem.New(http.StatusForbidden, "the request came from a page of %.100q and is for %.100q, so nothing was done; "+
				"a proxy must pass on the Host header, or send X-Forwarded-Host and be in --trusted-proxies", r.Header.Get("Origin"), r.Host)
		}
		return problem.New(http.StatusForbidden, "the request came from another site's page, so nothing was done")
	}))
	return protection.Handler(next)
}

func (s *Server) recoverPanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			cause := recover()
			if cause == nil {
				return
			}
			if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
				panic(cause)
			}
			s.log.Error("a request panicked", "route", routeName(r), "panic", cause, "stack", string(debug.Stack()))
			s.fail(w, r, problem.Internal())
		}()
		next.ServeHTTP(w, r)
	})
}

// routeName names a request for the log. It uses the pattern, because the path may contain a sign-in code.
func routeName(r *http.Request) string {
	return r.Method + " " + chi.RouteContext(r.Context()).RoutePattern()
}
