package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/refill"
	"github.com/sluice-engine/sluice/web/route"
)

// showInForm responds to a failed form with the page that it came from, with the error and with what was typed. It
// reports false if r is no form, or if no such page can be rendered.
func (s *Server) showInForm(w http.ResponseWriter, r *http.Request, p apitype.Problem) bool {
	submission := refill.Submission{Method: r.Method, Path: r.URL.Path, Values: route.FormOf(r), Error: humanize.Sentence(p.Detail)}
	isPost := r.Method == http.MethodPost
	isFilter := r.Method == http.MethodGet && r.URL.RawQuery != "" && p.Status == http.StatusBadRequest
	if auth.CallerOf(r).Name == "" || isCaptured(r) || !isPost && !isFilter {
		return false
	}
	for _, address := range s.formPages(r) {
		captured := s.capturePage(r, address)
		if captured.status >= http.StatusInternalServerError {
			return false
		}
		if captured.status != http.StatusOK || captured.page == nil {
			continue
		}
		page, err := refill.Parse(captured.page)
		if err != nil || isFilter && !page.HasForm(submission) {
			continue
		}
		filled, err := page.Fill(submission)
		if err != nil {
			return false
		}
		s.writePage(w, r, p.Status, filled)
		return true
	}
	return false
}

// formPages returns the addresses of the pages that may have sent r, the likeliest first: the one that the browser
// names, and then each page on r's own path.
func (s *Server) formPages(r *http.Request) []string {
	pages := s.pagesOnPath(r)
	referer, err := url.Parse(r.Referer())
	if err == nil && s.isPage(referer.EscapedPath()) {
		return slices.Insert(pages, 0, referer.RequestURI())
	}
	return pages
}

// pagesOnPath returns the pages whose paths begin r's, the longest first. The last is the overview.
func (s *Server) pagesOnPath(r *http.Request) (pages []string) {
	for at := r.URL.EscapedPath(); at != "/" && at != "."; at = path.Dir(at) {
		if s.isPage(at) {
			pages = append(pages, at)
		}
	}
	return append(pages, "/")
}

func (s *Server) isPage(escapedPath string) bool {
	return escapedPath != "" && s.router.Match(chi.NewRouteContext(), http.MethodGet, escapedPath)
}

// A capture receives a page in place of the browser. It takes nothing else, such as a download.
type capture struct {
	header http.Header
	status int
	page   []byte
}

type captureKey struct{}

// isCaptured reports whether r's response goes to a capture.
func isCaptured(r *http.Request) bool { return r.Context().Value(captureKey{}) != nil }

func (c *capture) Header() http.Header { return c.header }

func (c *capture) WriteHeader(status int) { c.status = status }

func (c *capture) Write(data []byte) (int, error) {
	if c.header.Get("Content-Type") != pageType {
		return 0, errors.New("the response is not a page")
	}
	c.page = append(c.page, data...)
	return len(data), nil
}

// capturePage renders a page for the caller of r. The request goes through the router, so its role is checked and it
// is audited like any other.
func (s *Server) capturePage(r *http.Request, address string) *capture {
	c := &capture{header: http.Header{}}
	ctx := context.WithValue(r.Context(), captureKey{}, true)
	ctx = context.WithValue(ctx, chi.RouteCtxKey, chi.NewRouteContext())
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return c
	}
	get.Header = r.Header
	get.Host = r.Host
	get.RemoteAddr = r.RemoteAddr
	get.TLS = r.TLS
	s.router.ServeHTTP(c, get)
	return c
}
