package web

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/proxy"
	"github.com/sluice-engine/sluice/web/route"
)

// ServeHTTP answers one request. The router gets it as if there were no proxy and no base path.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.warnOfUntrustedProxy(r)
	r = s.proxies.Resolve(r)
	stripped, isInside := s.basePath.Strip(r)
	switch {
	case isInside:
		s.router.ServeHTTP(s.basePath.AddToHeaders(w), stripped)
	case isProbe(r.URL.Path):
		// Probes bypass the proxy, and are often configured by someone who does not know the prefix.
		s.router.ServeHTTP(w, r)
	default:
		setSecurityHeaders(http.HandlerFunc(s.serveOutsideBasePath)).ServeHTTP(w, r)
	}
}

func isProbe(path string) bool { return path == "/healthz" || path == "/readyz" }

// serveOutsideBasePath redirects only the prefix itself. Behind a proxy that strips the prefix, a redirect from any
// other path would loop, and a page could not load its styles.
func (s *Server) serveOutsideBasePath(w http.ResponseWriter, r *http.Request) {
	home := string(s.basePath) + "/"
	if r.URL.Path == string(s.basePath) {
		target := url.URL{Path: home, RawQuery: r.URL.RawQuery}
		http.Redirect(w, r, target.String(), http.StatusPermanentRedirect)
		return
	}
	route.SetBodyDeadline(w, r)
	p := problem.New(http.StatusNotFound,
		"this server has the base path %s, and %.200q is outside it; put the prefix in the URL, and let no proxy remove it", home, r.URL.Path)
	if isAPI(r) || strings.Contains(r.URL.Path, route.APIRoot+"/") {
		_ = route.WriteJSONAs(w, p.Status, "application/problem+json", p) // a problem always encodes
		return
	}
	http.Error(w, p.Detail, p.Status)
}

// warnOfUntrustedProxy logs the first request whose forwarded address is ignored.
func (s *Server) warnOfUntrustedProxy(r *http.Request) {
	if r.Header.Get("X-Forwarded-For") == "" {
		return
	}
	peer := proxy.ClientOf(r).Address
	if s.proxies.Has(peer) {
		return
	}
	s.untrustedProxyWarning.Do(func() {
		s.log.Warn("X-Forwarded headers are ignored, so clients share this address; if it is your proxy, add it to --trusted-proxies",
			"address", peer)
	})
}

// withServerURL adds the base path to an OpenAPI document. The URL is relative, so it holds behind any proxy.
func (s *Server) withServerURL(document map[string]any) map[string]any {
	if s.basePath != "" {
		document["servers"] = []map[string]any{{"url": s.basePath}}
	}
	return document
}
