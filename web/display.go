package web

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	// displayCookie stores a user's choice. Its path limits it to one queue.
	displayCookie         = "sluice_display"
	displayCookieLifetime = 365 * 24 * time.Hour
	// noColumns is the choice of only the id. No column can have this name.
	noColumns = "~"
)

// A display is the columns and the page size of a list.
type display struct {
	Columns, Unused []config.Column
	PageSize        int
}

// chooseDisplay takes each of "columns" and "limit" from the query, or else from the queue's settings.
func (s queueServer) chooseDisplay(r *http.Request, q *operate.Queue, query url.Values) (display, error) {
	settings, all := q.Display()
	d := display{Columns: all, PageSize: settings.PageSize}
	if len(settings.Columns) > 0 {
		d.Columns = pickColumns(all, settings.Columns)
	}
	if text := query.Get("columns"); text != "" {
		names := strings.Split(text, ",")
		for i := range names {
			if err := config.CheckColumn(all, names, i); err != nil && text != noColumns {
				return d, problem.Invalid("%v", err)
			}
		}
		d.Columns = pickColumns(all, names)
	}
	limit, err := route.ParseLimit(query.Get("limit"))
	d.PageSize = cmp.Or(limit, d.PageSize)
	if d.PageSize > s.node.Options().MaxPage {
		return d, problem.Invalid("a page has from 1 to %d messages, not %d", s.node.Options().MaxPage, d.PageSize)
	}
	d.Unused = slices.DeleteFunc(slices.Clone(all), func(c config.Column) bool { return slices.Contains(d.Columns, c) })
	if auth.CallerOf(r).Role < auth.Operator {
		isReason := func(c config.Column) bool { return c.Name == "reason" }
		d.Columns = slices.DeleteFunc(d.Columns, isReason)
		d.Unused = slices.DeleteFunc(d.Unused, isReason)
	}
	return d, err
}

func pickColumns(all []config.Column, names []string) (picked []config.Column) {
	for _, name := range names {
		if i := slices.IndexFunc(all, func(c config.Column) bool { return c.Name == name }); i >= 0 && !slices.Contains(picked, all[i]) {
			picked = append(picked, all[i])
		}
	}
	return picked
}

// saveDisplay handles the form that chooses a display. It sets or removes the cookie, and redirects to the list.
func (s queueServer) saveDisplay(w http.ResponseWriter, r *http.Request, q *operate.Queue) error {
	query := r.URL.Query()
	path := queuePath(q.Channel, q.Name)
	cookie := &http.Cookie{Name: displayCookie, Path: path, MaxAge: -1, HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: auth.UsesHTTPS(r)}
	choice := url.Values{}
	if query.Get("display") == "keep" {
		choice.Set("columns", cmp.Or(strings.Join(query["column"], ","), noColumns))
		choice.Set("limit", query.Get("limit"))
		d, err := s.chooseDisplay(r, q, choice)
		if err != nil {
			return err
		}
		choice.Set("limit", strconv.Itoa(d.PageSize))
		cookie.Value = choice.Encode()
		cookie.MaxAge = int(displayCookieLifetime.Seconds())
	}
	http.SetCookie(w, cookie)
	query = without(query, "display", "column", "columns", "limit")
	maps.Copy(query, choice)
	return route.Redirect(w, (&url.URL{Path: path, RawQuery: query.Encode()}).String())
}

// without returns a copy of query that lacks the named parameters.
func without(query url.Values, names ...string) url.Values {
	rest := maps.Clone(query)
	maps.DeleteFunc(rest, func(name string, _ []string) bool { return slices.Contains(names, name) })
	return rest
}
