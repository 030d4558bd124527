package web

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
)

func TestTheOpenAPIDocumentHasEveryRouteOfTheAPIAndNoOther(t *testing.T) {
	s := newSite(t)
	answer := s.play(scenario{request: "GET " + apiRoot + "/openapi.json", status: 200, has: parts(`"waiting_reason":{"type":"string"}`)})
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
		if strings.HasPrefix(pattern, apiRoot) || isForTools(pattern) || strings.HasSuffix(pattern, "z") {
			routed = append(routed, method+" "+pattern)
		}
		return nil
	})
	slices.Sort(described)
	if slices.Sort(routed); err != nil || !slices.Equal(described, routed) {
		t.Errorf("the document has\n%q\nand the router\n%q (%v)", described, routed, err)
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/([^"]*)`).FindAllStringSubmatch(answer.Body.String(), -1) {
		if document.Components.Schemas[ref[1]] == nil || !regexp.MustCompile(`^\w+$`).MatchString(ref[1]) {
			t.Errorf("the reference to %s leads nowhere", ref[1])
		}
	}
}

var update = flag.Bool("update", false, "rewrite the table of routes in docs/api.md")

func TestTheManualListsTheRoutes(t *testing.T) {
	const manual = "../docs/api.md"
	short := strings.NewReplacer(apiQueue, "Q", apiRoot+channelPattern+"/devices/{device}/sqs/queues", "S", apiRoot+channelPattern, "C")
	table := "<!-- routes -->\n| Route | Least role | Does |\n|---|---|---|\n"
	for _, rt := range newSite(t).routes() {
		if rt.summary != "" {
			table += fmt.Sprintf("| `%s %s` | %s | %s |\n", rt.method, short.Replace(rt.pattern), strings.TrimPrefix(rt.least.String(), "anyone"), rt.summary)
		}
	}
	text, err := os.ReadFile(manual)
	fresh := regexp.MustCompile(`(?s)<!-- routes -->.*<!-- end of routes -->`).ReplaceAllLiteralString(string(text), table+"<!-- end of routes -->")
	if err == nil && *update {
		err = os.WriteFile(manual, []byte(fresh), 0o644)
	} else if !strings.Contains(string(text), table+"<!--") {
		t.Error("docs/api.md is stale; run go test ./web -run Manual -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
