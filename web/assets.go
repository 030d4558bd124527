package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/web/problem"
)

//go:embed static templates
var files embed.FS

// assets are the static files, by name.
type assets map[string]asset

type asset struct {
	content []byte
	version string
}

func loadAssets() assets {
	all := assets{}
	for _, entry := range embedded(fs.ReadDir(files, "static")) {
		content := embedded(files.ReadFile("static/" + entry.Name()))
		sum := sha256.Sum256(content)
		all[entry.Name()] = asset{content, fmt.Sprintf("%x", sum[:6])}
	}
	return all
}

// embedded unwraps a result that depends only on the embedded files. An error there is a bug, so it panics.
func embedded[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// path returns a URL that changes with the asset's content, so browsers can cache it for ever.
func (a assets) path(name string) (string, error) {
	file, ok := a[name]
	if !ok {
		return "", fmt.Errorf("there is no asset %q", name)
	}
	return "/static/" + name + "?v=" + file.version, nil
}

// stylesheets returns the names of all CSS files. The two that the others depend on come first.
func (a assets) stylesheets() []string {
	names := []string{"base.css", "parts.css"}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if strings.HasSuffix(name, ".css") && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (a assets) serve(w http.ResponseWriter, r *http.Request) error {
	name := chi.URLParam(r, "name")
	file, ok := a[name]
	if !ok {
		return problem.New(http.StatusNotFound, "there is no asset %.64q", name)
	}
	if r.URL.Query().Get("v") == file.version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(file.content))
	return nil
}
