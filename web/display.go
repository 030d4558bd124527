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

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
)

const (
	// displayCookie remembers a user's choice. Its path keeps it to one queue.
	displayCookie = "sluice_display"
	displayMemory = 365 * 24 * time.Hour
	// noColumns is the choice of only the id. No column can have this name.
	noColumns = "~"
)

// A display is the columns and the page size of a list.
type display struct {
	Columns, Unused []config.Column
	PageSize        int
}

// chooseDisplay takes each of "columns" and "limit" from the query, or else
// from what the browser remembers, or else from the queue's settings.
func (s *Server) chooseDisplay(r *http.Request, q *engine.Queue, query url.Values) (display, error) {
	settings, all := q.Display()
	d := display{Columns: all, PageSize: settings.PageSize}
	if len(settings.Columns) > 0 {
		d.Columns = pickColumns(all, settings.Columns)
	}
	// What is remembered may be older than the queue's settings, so what no longer fits is passed over.
	if cookie, err := r.Cookie(displayCookie); err == nil {
		remembered, _ := url.ParseQuery(cookie.Value)
		if remembered.Has("columns") {
			d.Columns = pickColumns(all, strings.Split(remembered.Get("columns"), ","))
		}
		limit, _ := parseLimit(remembered.Get("limit"))
		d.PageSize = min(cmp.Or(limit, d.PageSize), s.engine.Options().MaxPage)
	}
	if text := query.Get("columns"); text != "" {
		names := strings.Split(text, ",")
		for i := range names {
			if err := config.CheckColumn(all, names, i); err != nil && text != noColumns {
				return d, invalid("%v", err)
			}
		}
		d.Columns = pickColumns(all, names)
	}
	limit, err := parseLimit(query.Get("limit"))
	if d.PageSize = cmp.Or(limit, d.PageSize); d.PageSize > s.engine.Options().MaxPage {
		return d, invalid("a page holds from 1 to %d messages, not %d", s.engine.Options().MaxPage, d.PageSize)
	}
	d.Unused = slices.DeleteFunc(slices.Clone(all), func(c config.Column) bool { return slices.Contains(d.Columns, c) })
	if caller(r).Role < operator {
		isReason := func(c config.Column) bool { return c.Name == "reason" }
		d.Columns, d.Unused = slices.DeleteFunc(d.Columns, isReason), slices.DeleteFunc(d.Unused, isReason)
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

// keepDisplay answers the form that chooses a display: it has the browser
// remember or forget the choice, and leads to the list that shows it.
func (s *Server) keepDisplay(w http.ResponseWriter, r *http.Request, q *engine.Queue) error {
	query, path := r.URL.Query(), queuePath(q.Channel, q.Name)
	cookie := &http.Cookie{Name: displayCookie, Path: path, MaxAge: -1, HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil}
	choice := url.Values{}
	if query.Get("display") == "keep" {
		choice.Set("columns", cmp.Or(strings.Join(query["column"], ","), noColumns))
		choice.Set("limit", query.Get("limit"))
		d, err := s.chooseDisplay(r, q, choice)
		if err != nil {
			return err
		}
		choice.Set("limit", strconv.Itoa(d.PageSize))
		cookie.Value, cookie.MaxAge = choice.Encode(), int(displayMemory.Seconds())
	}
	http.SetCookie(w, cookie)
	query = without(query, "display", "column", "columns", "limit")
	maps.Copy(query, choice)
	return redirect(w, (&url.URL{Path: path, RawQuery: query.Encode()}).String())
}

// without returns a copy of query that lacks the named parameters.
func without(query url.Values, names ...string) url.Values {
	rest := maps.Clone(query)
	maps.DeleteFunc(rest, func(name string, _ []string) bool { return slices.Contains(names, name) })
	return rest
}
