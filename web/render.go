package web

import (
	"bytes"
	"crypto/rand"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// pages are the templates, by their names in templates/pages. Each defines
// "title" and "main", and may use all that is defined in templates itself. A
// page that defines "refresh", as a number of milliseconds, is kept live.
type pages map[string]*template.Template

func parsePages(a assets) pages {
	shared := embedded(template.New("").Funcs(template.FuncMap{
		"asset": a.path, "token": rand.Text, "states": repository.States, "queuePath": queuePath,
		"number": formatNumber, "count": formatCount, "size": formatSize, "took": formatMicros, "sentence": sentence,
		"relative": func(t time.Time) string { return formatRelative(time.Until(t)) }, "exact": formatExact,
		"trace": formatTrace, "device": deviceName, "outcome": wordOutcome, "stands": stands,
	}).ParseFS(files, "templates/*.html"))
	all := pages{}
	for _, entry := range embedded(fs.ReadDir(files, "templates/pages")) {
		name := strings.TrimSuffix(entry.Name(), ".html")
		all[name] = embedded(embedded(shared.Clone()).ParseFS(files, "templates/pages/"+entry.Name()))
	}
	return all
}

// A frame is what the layout needs around a page.
type frame struct {
	// Caller is empty for someone who has not signed in.
	Caller, Node string
	Page         any
}

// render writes a whole page or, on an error, nothing.
func (s *Server) render(w http.ResponseWriter, r *http.Request, status int, name string, page any) error {
	var out bytes.Buffer
	if err := s.pages[name].ExecuteTemplate(&out, "layout", frame{caller(r), s.engine.Options().Node, page}); err != nil {
		return err
	}
	write(w, status, "text/html; charset=utf-8", out.Bytes())
	return nil
}
