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
	type request struct {
		DryRun   bool `json:"dry_run"`
		AllNodes bool `json:"all_nodes"`
		Force    bool
		Plan     string
	}
	requests := make(chan request, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var got request
		if err := json.NewDecoder(r.Body).Decode(&got); err != nil || r.Method+" "+r.URL.Path != "POST /api/v1/reload" ||
			r.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("the server got %s %s with %v: %v", r.Method, r.URL, r.Header, err)
		}
		requests <- got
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
		flags   string
		request request
		want    string
	}{
		{flags: "", request: request{}, want: lists},
		{flags: "--dry-run", request: request{DryRun: true},
			want: lists + " This was a dry run, and nothing has changed. To do exactly this: sluice reload --plan a-b-c --force"},
		{flags: "--all-nodes", request: request{AllNodes: true}, want: lists + " Other nodes asked: 2"},
		{flags: "--all-nodes --dry-run", request: request{DryRun: true, AllNodes: true},
			want: lists + " This was a dry run, and nothing has changed. To do exactly this: sluice reload --plan a-b-c --force --all-nodes"},
		{flags: "--force --plan a-b-c", request: request{Force: true, Plan: "a-b-c"}, want: lists},
		{flags: "--all-nodes --json", request: request{AllNodes: true}, want: answer},
	} {
		var out strings.Builder
		if code := Run(append([]string{"reload", "--url", server.URL, "--ca-file", authority}, strings.Fields(c.flags)...), nil, &out, &out); code != 0 {
			t.Fatalf("%q exited with %d: %s", c.flags, code, &out)
		}
		if got := <-requests; got != c.request || strings.Join(strings.Fields(out.String()), "") != strings.ReplaceAll(c.want, " ", "") {
			t.Errorf("%q asked for %+v, and printed:\n%s", c.flags, got, &out)
		}
	}
	wantRun(t, 1, "name its CA with --ca-file", "reload", "--url", server.URL)
	wantRun(t, 1, "give --url as", "reload", "--url", server.URL+"?a=b")
}
