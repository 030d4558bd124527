package web

import (
	"bytes"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
)

// pages are the templates, by their names in templates/pages. Each defines
// "title" and "main", and may use all that is defined in templates itself.
type pages map[string]*template.Template

func parsePages(a assets) pages {
	shared := embedded(template.New("").Funcs(template.FuncMap{
		"asset": a.path,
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
