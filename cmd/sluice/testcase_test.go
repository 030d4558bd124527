package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestASavedMessageRunsAsATest(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no such customer", http.StatusUnprocessableEntity)
	}))
	t.Cleanup(erp.Close)
	channel := `
name: orders
devices:
  - {name: store, type: queue}
  - {name: paid, type: filter, keep: .paid}
  - {name: erp, type: http-send, url: '` + erp.URL + `'}
`
	p := serve(t, channel, "--database-url", pgtest.URL(t))
	var stored struct{ ID string }
	p.call(http.MethodPost, store+"/messages", `{"paid": true}`, &stored)
	p.await(counts{Errored: 1})
	response, err := p.request(http.MethodGet, "/api/v1/messages/"+stored.ID+"/test.yaml", "")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	saved, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	erp.Close()

	for code, c := range []struct{ keep, want string }{{".paid", "1 passed, 0 failed"}, {".paid | not", "0 passed, 1 failed"}} {
		dir := writeChannel(t, strings.Replace(channel, ".paid", c.keep, 1))
		if err := os.WriteFile(filepath.Join(dir, "orders-"+stored.ID+".test.yaml"), saved, 0o600); err != nil {
			t.Fatal(err)
		}
		run := start(t, nil, "test", dir)
		run.wantExit(code)
		if !strings.Contains(run.stdout.String(), c.want) {
			t.Errorf("with keep: %s, the output lacks %q. The test is:\n%s", c.keep, c.want, saved)
		}
	}
}
