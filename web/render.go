package web

import (
	"bytes"
	"crypto/rand"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// pages are the templates, by their names in templates/pages. Each defines
// "title" and "main", and may use all that is defined in templates itself. A
// page that defines "refresh", as a number of milliseconds, is kept live.
// Each role has its own, so that a template can ask "operates" or "administers".
type pages [administrator + 1]map[string]func() *template.Template

func parsePages(a assets) (all pages) {
	for r := range all {
		all[r] = map[string]func() *template.Template{}
		for _, entry := range embedded(fs.ReadDir(files, "templates/pages")) {
			all[r][strings.TrimSuffix(entry.Name(), ".html")] = sync.OnceValue(func() *template.Template {
				return embedded(template.New("").Funcs(functions(a, role(r))).ParseFS(files, "templates/*.html", "templates/pages/"+entry.Name()))
			})
		}
	}
	return all
}

func functions(a assets, r role) template.FuncMap {
	return template.FuncMap{
		"operates": func() bool { return r >= operator }, "administers": func() bool { return r == administrator },
		"asset": a.path, "stylesheets": a.stylesheets, "token": rand.Text, "states": repository.States, "queuePath": queuePath,
		"number": formatNumber, "count": formatCount, "size": formatSize, "took": formatMicros, "sentence": sentence,
		"relative": func(t time.Time) string { return formatRelative(time.Until(t)) }, "exact": formatExact,
		"viewJob": viewJob, "filterQuery": filterQuery,
		"grouped": func(n int) string { return formatNumber(int64(n)) },
		"trace":   formatTrace, "device": deviceName, "outcome": wordOutcome,
	}
}

// A frame is what the layout needs around a page.
type frame struct {
	Caller      person
	Node, Build string
	// Section is the first part of the page's path.
	Section string
	Page    any
}

// render writes a whole page or, on an error, nothing.
func (s *Server) render(w http.ResponseWriter, r *http.Request, status int, name string, page any) error {
	var out bytes.Buffer
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if err := s.pages[caller(r).Role][name]().ExecuteTemplate(&out, "layout", frame{caller(r), s.engine.Options().Node, s.engine.Options().Build, section, page}); err != nil {
		return err
	}
	write(w, status, "text/html; charset=utf-8", out.Bytes())
	return nil
}
