package web

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/web/route"
)

func TestTheOpenAPIDocumentHasEveryRouteOfTheAPIAndNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	answer := s.check(scenario{request: "GET " + route.APIRoot + "/openapi.json", status: 200, has: parts(`"waiting_reason":{"type":"string"}`)})
	document := decode[struct {
		Paths      map[string]map[string]any
		Components struct{ Schemas map[string]any }
	}](t, answer)

	var described, routed []string
	for path, methods := range document.Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	err := chi.Walk(s.router, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if strings.HasPrefix(pattern, route.APIRoot) || isForTools(pattern) || strings.HasSuffix(pattern, "z") {
			routed = append(routed, method+" "+pattern)
		}
		return nil
	})
	slices.Sort(described)
	slices.Sort(routed)
	if err != nil || !slices.Equal(described, routed) {
		t.Errorf("the document has\n%q\nand the router\n%q (%v)", described, routed, err)
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/([^"]*)`).FindAllStringSubmatch(answer.Body.String(), -1) {
		if document.Components.Schemas[ref[1]] == nil || !regexp.MustCompile(`^\w+$`).MatchString(ref[1]) {
			t.Errorf("the reference to %s leads nowhere", ref[1])
		}
	}
}
