package web

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/sandbox/query/trial"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/route"
)

func (s *site) try(id, version, jq string) trialJSON {
	s.t.Helper()
	body, _ := json.Marshal(trialRequest{jq, version})
	return decode[trialJSON](s.t, s.check(scenario{request: "POST " + route.APIRoot + "/messages/" + id + "/jq", body: string(body), status: 200}))
}

func TestTryingJQ(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	s := newSite(t)
	id := s.seed().processed
	xml := s.enqueue("", "<order><id>7</id></order>")
	for _, c := range []struct {
		id, version, jq string
		want            trialJSON
	}{
		{id: id, version: "", jq: `[.z, $key, $id, $meta.shaped, $body[:5]]`,
			want: trialJSON{Result: `[12345678901234567890.10,"ann","` + id + `",null,"{\"ord"]`, Type: "array"}},
		{id: id, version: "final", jq: `.wrapped.order_id + $meta.shaped`, want: trialJSON{Result: `"A-1yes"`, Type: "string"}},
		{id: xml, version: "", jq: `xpath("//id")`, want: trialJSON{Result: `"7"`, Type: "string"}},
		{id: id, version: "", jq: `empty`, want: trialJSON{}},
		{id: id, version: "", jq: `"é" * 20000`, want: trialJSON{Result: `"` + strings.Repeat("é", int(trial.MaxResult)/2-1), Type: "string", Cut: true}},
	} {
		if got := s.try(c.id, c.version, c.jq); got != c.want {
			t.Errorf("%s gives %.200v, want %.200v", c.jq, got, c.want)
		}
	}
	for jq, want := range map[string]string{
		`.a |`: "ends too soon", `.a.b`: "expected an object", `.[]`: "more than one result",
		`env`: "cannot read the environment", `$ENV.PATH`: "cannot read the environment", `input`: "not available",
		`import "a" as a; .`: "cannot import", `include "a"; .`: "cannot import",
	} {
		if got := s.try(id, "", jq); !strings.Contains(got.Error, want) || got.Result != "" {
			t.Errorf("%s gives %+v, want the error %q", jq, got, want)
		}
	}

	page := "GET /messages/" + id + "/jq"
	api := "POST " + route.APIRoot + "/messages/" + id + "/jq"
	s.checkAll([]scenario{
		{request: page, status: 200, has: parts("Type an expression", "A-1", "ann")},
		{request: page + "?version=final&jq=" + url.QueryEscape(`"</textarea><b>" + $key`), status: 200, has: parts("&lt;b&gt;ann", "wrapped"),
			lacks: parts("</textarea><b>")},
		{request: page + "?jq=.a+|", status: 200, has: parts(".a |</textarea>", "ends too soon")},
		{request: page + "?jq=" + strings.Repeat(".a", 3000), status: 200, has: parts(".a</textarea>", "at most 4KB")},
		{request: api, body: `{"jq":"` + strings.Repeat(".a", 3000) + `"}`, status: 413, has: parts("at most 4KB")},
		{request: api, body: `{"jq":".","version":"last"}`, status: 400, has: parts("received or final")},
		{request: "POST " + route.APIRoot + "/messages/999/jq", body: `{"jq":"."}`, status: 404},
	})
	log := s.check(scenario{request: "GET " + route.APIRoot + "/audit?limit=1000", status: 200, has: parts("try jq on a message"),
		lacks: parts("order_id")})
	if entries := strings.Count(log.Body.String(), `"/messages/`+id+`/jq"`); entries != 1 {
		t.Errorf("the page has %d entries in the audit log, want one for all that was typed", entries)
	}
}

func TestJQThatExceedsItsLimitsEndsOnlyItsOwnProcess(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs jq until it reaches its limits")
	}
	t.Parallel()
	// On a slow machine the time may run out before the memory does.
	var all sync.WaitGroup
	for jq, want := range map[string]string{
		`"x" * 1e9 | length`:                      "256MB of memory",
		`reduce range(40) as $i ("x"; . + .) | 1`: "its limit of",
		`[range(1e9)] | length`:                   "its limit of",
		`def again: again; again`:                 "its limit of",
	} {
		all.Go(func() {
			got, err := trial.Run(t.Context(), trial.Request{JQ: jq})
			if err != nil || !strings.Contains(got.Error, want) {
				t.Errorf("%s gives %.200v (%v), want the error %q", jq, got, err, want)
			}
		})
	}
	all.Wait()
}

// newLeakySite has a device that writes its channel's secret into the body and the metadata.
func newLeakySite(t *testing.T, queue string) *site {
	leak := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(`{"token":"hunter2"}`))
		m.SetMeta("token", devices.Text("hunter2"))
		return devices.Pass()
	})
	s := &site{t: t, node: enginetest.Start(t, enginetest.Setup{
		Channels: []string{
			"name: orders\ndescription: ${secret:SECRET}\ndevices:\n- {name: store, type: queue, " + queue + "}\n- {name: leak, type: leak}\n",
		},
		Kinds: append(builtin.Kinds(), leak.Kind("leak")), Env: map[string]string{"SECRET": "hunter2"},
		Options: engine.Options{Log: slog.New(slog.DiscardHandler)},
	})}
	s.q = s.node.MustQueue(t, "orders", "store")
	s.Server = New(s.node.Node, Options{Token: testToken})
	return s
}

func TestJQSeesTheExactMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores a large body")
	}
	t.Parallel()
	s := newLeakySite(t, "history: all")
	id := s.enqueue("", "{}")
	large := s.enqueue("", strings.Repeat("x", int(trial.MaxBody)+1))
	s.await(counts{Processed: 2})
	got := s.try(id, "final", `[.token, $meta.token, $body] | map(ascii_upcase)`)
	if want := `["HUNTER2","HUNTER2","{\"TOKEN\":\"HUNTER2\"}"]`; got.Result != want {
		t.Errorf("got %+v, want %s", got, want)
	}
	s.check(scenario{request: "POST " + route.APIRoot + "/messages/" + large + "/jq", body: `{"jq":"."}`, status: 413, has: parts("at most 8MB")})
}

func TestJQRefusesATruncatedOrErasedBody(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for queue, want := range map[string]string{"history_max_bytes: 4B": "not kept whole", "delete_body_on: [processed]": "was erased"} {
		s := newLeakySite(t, queue)
		id := s.enqueue("", "{}")
		s.await(counts{Processed: 1})
		s.check(scenario{request: "POST " + route.APIRoot + "/messages/" + id + "/jq", body: `{"jq":".","version":"final"}`, status: 410, has: parts(want)})
	}
}
