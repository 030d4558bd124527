package web

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/route"
)

// rememberedList returns the address of a list with the display that this browser remembers, or "" if the request's
// address stands.
//
// A list's address alone decides what it shows, so that it can be shared. The remembered display is therefore added
// only when someone follows a link from another page of the console.
func (s queueServer) rememberedList(r *http.Request, q *operate.Queue) string {
	path := queuePath(q.Channel, q.Name)
	query := r.URL.Query()
	cookie, err := r.Cookie(displayCookie)
	if err != nil || query.Has("columns") || query.Has("limit") || !comesFromOtherPage(r, path) {
		return ""
	}
	// The cookie may be older than the queue's settings, so values that are no longer valid are left out.
	remembered, _ := url.ParseQuery(cookie.Value)
	_, all := q.Display()
	names := slices.DeleteFunc(strings.Split(remembered.Get("columns"), ","), func(name string) bool {
		return !slices.ContainsFunc(all, func(c config.Column) bool { return c.Name == name })
	})
	query.Set("columns", noColumns)
	if len(names) > 0 {
		query.Set("columns", strings.Join(names, ","))
	}
	if limit, _ := route.ParseLimit(remembered.Get("limit")); limit > 0 {
		query.Set("limit", strconv.Itoa(min(limit, s.node.Options().MaxPage)))
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// comesFromOtherPage reports whether a request follows a link on a page of the console other than path. Signing in
// does not count, because it only continues to the address that was asked for.
func comesFromOtherPage(r *http.Request, path string) bool {
	from, err := url.Parse(r.Referer())
	if err != nil || (from.Host != r.Host && r.Header.Get("Sec-Fetch-Site") != "same-origin") {
		return false
	}
	return from.Path != "" && !strings.HasSuffix(from.Path, path) && !strings.HasSuffix(from.Path, "/sign-in")
}
