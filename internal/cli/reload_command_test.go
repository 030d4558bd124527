package cli

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheFlagsOfReload(t *testing.T) {
	const answer = `{"node":"a","added":["new"],"changed":["x","y"],"removed":[],"unchanged":[],"risks":["skips"],"warnings":["mind this"],"plan":"a-b-c","other_nodes_asked":2}`
	type order struct {
		DryRun   bool `json:"dry_run"`
		AllNodes bool `json:"all_nodes"`
		Force    bool
		Plan     string
	}
	orders := make(chan order, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var got order
		if err := json.NewDecoder(r.Body).Decode(&got); err != nil || r.Method+" "+r.URL.Path != "POST /api/v1/reload" || r.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("the server got %s %s with %v: %v", r.Method, r.URL, r.Header, err)
		}
		orders <- got
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SLUICE_TOKEN", "token")

	const lists = "Added: new Changed: x, y Risk: skips Warning: mind this"
	for _, c := range []struct {
		flags string
		order order
		want  string
	}{
		{"", order{}, lists},
		{"--dry-run", order{DryRun: true}, lists + " This was a dry run, and nothing has changed. To do exactly this: sluice reload --plan a-b-c --force"},
		{"--all-nodes", order{AllNodes: true}, lists + " Other nodes asked: 2"},
		{"--all-nodes --dry-run", order{DryRun: true, AllNodes: true}, lists + " This was a dry run, and nothing has changed. To do exactly this: sluice reload --plan a-b-c --force --all-nodes"},
		{"--force --plan a-b-c", order{Force: true, Plan: "a-b-c"}, lists},
		{"--all-nodes --json", order{AllNodes: true}, answer},
	} {
		var out strings.Builder
		if code := Run(append([]string{"reload", "--url", server.URL, "--ca-file", authority}, strings.Fields(c.flags)...), nil, &out, &out); code != 0 {
			t.Fatalf("%q exited with %d: %s", c.flags, code, &out)
		}
		if got := <-orders; got != c.order || strings.Join(strings.Fields(out.String()), "") != strings.ReplaceAll(c.want, " ", "") {
			t.Errorf("%q asked for %+v, and printed:\n%s", c.flags, got, &out)
		}
	}
	wantRun(t, 1, "name its CA with --ca-file", "reload", "--url", server.URL)
	wantRun(t, 1, "give --url as", "reload", "--url", server.URL+"?a=b")
}
