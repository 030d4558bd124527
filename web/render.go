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

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

const pageType = "text/html; charset=utf-8"

// pages has the templates of each role, by their names in templates/pages. Each page defines "title" and "main",
// and may use everything that is defined directly in templates. A page that defines "refresh", in milliseconds,
// reloads itself. Each role has its own set, so that a template can call "operates" or "administers".
type pages [auth.Administrator + 1]map[string]func() *template.Template

func parsePages(a assets) (all pages) {
	for r := range all {
		all[r] = map[string]func() *template.Template{}
		for _, entry := range embedded(fs.ReadDir(files, "templates/pages")) {
			all[r][strings.TrimSuffix(entry.Name(), ".html")] = sync.OnceValue(func() *template.Template {
				empty := template.New("").Funcs(functions(a, auth.Role(r)))
				return embedded(empty.ParseFS(files, "templates/*.html", "templates/pages/"+entry.Name()))
			})
		}
	}
	return all
}

func functions(a assets, r auth.Role) template.FuncMap {
	return template.FuncMap{
		"operates": func() bool { return r >= auth.Operator }, "administers": func() bool { return r == auth.Administrator },
		"asset": a.path, "stylesheets": a.stylesheets, "token": rand.Text, "states": record.States, "queuePath": queuePath,
		"number": humanize.Number, "count": humanize.Count, "size": humanize.Size, "took": humanize.Micros, "sentence": humanize.Sentence,
		"relative": func(t time.Time) string { return humanize.Relative(time.Until(t)) }, "exact": humanize.Exact,
		"viewJob": viewJob, "filterQuery": filterQuery,
		"grouped": func(n int) string { return humanize.Number(int64(n)) },
		"trace":   formatTrace, "device": deviceName, "outcome": labelOutcome,
	}
}

// A frame is what the layout needs around a page.
type frame struct {
	Caller      auth.Caller
	Node, Build string
	// Section is the first part of the page's path.
	Section string
	// Address is the page's own URL, if the request had another one. Notice is a text from the request before.
	Address, Notice string
	Page            any
}

// render writes a whole page or, on an error, nothing.
func (s *Server) render(w http.ResponseWriter, r *http.Request, status int, name string, page any) error {
	var out bytes.Buffer
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	caller := auth.CallerOf(r)
	options := s.node.Options()
	templates := s.pages[caller.Role][name]()
	data := frame{Caller: caller, Node: options.Node, Build: options.Build, Section: section, Page: page}
	switch {
	case isCaptured(r):
		data.Address = r.URL.RequestURI()
	case r.Method == http.MethodPost:
		data.Address = s.formPages(r)[0]
	default:
		data.Notice = auth.TakeNotice(w, r)
	}
	if err := templates.ExecuteTemplate(&out, "layout", data); err != nil {
		return err
	}
	s.writePage(w, r, status, out.Bytes())
	return nil
}

func (s *Server) writePage(w http.ResponseWriter, r *http.Request, status int, page []byte) {
	// A captured page is written a second time, and gets the prefix then.
	if !isCaptured(r) {
		page = s.basePath.AddToLinks(page)
	}
	route.Write(w, status, pageType, page)
}
