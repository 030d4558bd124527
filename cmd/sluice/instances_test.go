package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const partnerChannels = `name: partner-${instance.name}
instances: partners.csv
import: orders.jq
tables: {cities: cities.csv}
devices:
  - {name: store, type: queue}
  - {name: route, type: transform, jq: '{to: [.countries[] | city]}'}
  - {name: send, type: http-send, url: '${PARTNER:-http://partner}/${instance.path}', headers: {X-Key: '${secret:${instance.key_name}}'}}
`

// partnerRig is a server with the instances a and b, and the partner that they send to.
type partnerRig struct {
	*process
	dir, database string
	env           []string
	// received has the path, the key and the body of each request.
	received chan string
}

func startPartners(t *testing.T, args ...string) *partnerRig {
	t.Helper()
	r := &partnerRig{dir: writeChannel(t, partnerChannels), database: pgtest.URL(t), received: make(chan string, 10)}
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.received <- fmt.Sprint(request.URL.Path, " ", request.Header.Get("X-Key"), " ", string(body))
	}))
	t.Cleanup(partner.Close)
	r.env = []string{"PARTNER=" + partner.URL, "A_KEY=key-of-a", "B_KEY=key-of-b"}
	r.save(t, "partners.csv", "name,path,key_name\na,a,A_KEY\nb,b,B_KEY\n")
	r.save(t, "orders.jq", `def city: lookup("cities"; .).city;`)
	r.save(t, "cities.csv", "country,city\nDE,Bremen\n")
	args = append(args, "--listen", "127.0.0.1:0", "--channels", r.dir, "--database-url", r.database)
	r.process = start(t, r.env, append([]string{"serve"}, args...)...).awaitURL()
	return r
}

func (r *partnerRig) save(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// send stores an order for one country, and returns its id.
func (r *partnerRig) send(instance, country string) string {
	var stored struct{ ID string }
	r.call(http.MethodPost, "/api/v1/channels/partner-"+instance+"/queues/store/messages", `{"countries":["`+country+`"]}`, &stored)
	return stored.ID
}

func (r *partnerRig) wantReceived(want string) {
	r.t.Helper()
	select {
	case got := <-r.received:
		if got != want {
			r.t.Errorf("the partner got %s, want %s", got, want)
		}
	case <-time.After(time.Minute):
		r.t.Fatalf("the partner did not get %s", want)
	}
}

func (r *partnerRig) text(path string) string {
	r.t.Helper()
	response, err := r.request(http.MethodGet, path, "")
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.t.Fatalf("%s: %d, %v", path, response.StatusCode, err)
	}
	return string(text)
}

func (r *partnerRig) awaitMessage(id, part string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if got := r.text("/api/v1/messages/" + id); !strings.Contains(got, part) {
			return fmt.Errorf("the message lacks %s: %s", part, got)
		}
		return nil
	})
}

func (r *partnerRig) wantOutput(code int, part string, args ...string) {
	r.t.Helper()
	run := start(r.t, r.env, args...)
	run.wantExit(code)
	if output := run.stdout.String() + run.stderr.String(); !strings.Contains(output, part) {
		r.t.Errorf("the output of %q lacks %q", args, part)
	}
}

func TestAReloadReplacesOnlyTheInstancesThatChange(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := startPartners(t)
	r.send("a", "DE")
	r.wantReceived(`/a key-of-a {"to":["Bremen"]}`)
	r.awaitMessage(r.send("b", "FR"), `the table \"cities\" has no key \"FR\"`)

	r.save(t, "partners.csv", "name,path,key_name\nc,c,A_KEY\na,a,A_KEY\nb,b2,B_KEY\n")
	var preview, done struct {
		Added, Changed, Unchanged, Risks []string
		Plan                             string
	}
	r.call(http.MethodPost, "/api/v1/reload", `{"dry_run":true}`, &preview)
	r.call(http.MethodPost, "/api/v1/reload", `{"plan":"`+preview.Plan+`"}`, &done)
	if got := fmt.Sprint(done.Added, done.Changed, done.Unchanged, done.Risks); got != "[partner-c] [partner-b] [partner-a] []" {
		t.Errorf("the reload gave %s", got)
	}
	r.send("b", "DE")
	r.wantReceived(`/b2 key-of-b {"to":["Bremen"]}`)
	if file := r.text("/api/v1/channels/partner-b/file"); !strings.Contains(file, `path: \"b2\"`) || strings.Contains(file, "A_KEY") {
		t.Errorf("the file is shown as %s", file)
	}

	r.call(http.MethodPost, "/api/v1/reload", `{"dry_run":true}`, &preview)
	r.save(t, "cities.csv", "country,city\nDE,Kiel\n")
	if status := r.call(http.MethodPost, "/api/v1/reload", `{"plan":"`+preview.Plan+`"}`, nil); status != http.StatusConflict {
		t.Errorf("a table that changed after the preview gave %d", status)
	}

	r.call(http.MethodPost, "/api/v1/channels/partner-b/queues/store/pause", "", nil)
	r.save(t, "partners.csv", "name,path,key_name\nc,c,A_KEY\na,a,A_KEY\n")
	r.call(http.MethodPost, "/api/v1/reload", `{"dry_run":true}`, &preview)
	isAboutB := func(risk string) bool { return strings.Contains(risk, "partner-b/store") }
	if !slices.ContainsFunc(preview.Risks, isAboutB) || len(preview.Changed) != 2 {
		t.Errorf("a removed instance and a changed table give %+v", preview)
	}
}

func TestWatchSeesATable(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := startPartners(t, "--watch")
	r.save(t, "cities.csv", "country,city\nDE,Kiel\n")
	r.awaitLog("reload.done")
	r.send("a", "DE")
	r.wantReceived(`/a key-of-a {"to":["Kiel"]}`)
}

func TestAnInstancesMessageIsSavedAsATestAndReplayed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := startPartners(t)
	id := r.send("b", "DE")
	r.awaitMessage(id, `"state":"processed"`)
	r.save(t, "saved.test.yaml", strings.ReplaceAll(r.text("/api/v1/messages/"+id+"/test.yaml"), strings.TrimPrefix(r.env[0], "PARTNER="), "http://partner"))
	r.wantOutput(0, "is processed [partner-b]\n1 passed", "test", r.dir)

	replay := []string{"replay", "--channel", filepath.Join(r.dir, "orders.yaml"), "--database-url", r.database, "--fail-on-difference"}
	r.wantOutput(0, "of partner-b: 0 would change, 1 would not", replay...)
	r.wantOutput(1, `has no instance "c"`, append(replay, "--instance", "c")...)
	r.wantOutput(1, "no message could be compared", append(replay, "--instance", "a")...)
	r.save(t, "partners.csv", "name,path,key_name\nc,c,A_KEY\nb,b,B_KEY\n")
	r.save(t, "orders.jq", `def city: lookup("cities"; .).country;`)
	r.wantOutput(1, "of partner-b: 1 would change", replay...)
	r.wantOutput(0, "the channel partner-c is valid", "validate", r.dir)
}
