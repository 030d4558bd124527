package replay_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const lookups = `
name: lookups
devices:
  - {name: store, type: queue}
  - name: crm
    type: http-send
    method: GET
    url: PARTNER/crm/{{ .id }}
    on_reply: [{status: 404, then: pass, value: '"none"'}]
    into: body.tier
  - name: erp
    type: http-send
    url: PARTNER/erp/{{ .id }}
    body: '{tier, key: "${secret:REPLAY_TEST_TOKEN}"}'
    on_reply: [{when: .ok == false, then: retry}]
    reply_headers: [Location]
    retry: {attempts: 2, initial: 1ms}
  - {name: confirm, type: http-send, url: 'PARTNER/confirm/{{ $meta.reply_location }}'}
`

func TestReplayFollowsRulesAndBuiltBodies(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for probes to error two messages")
	}
	t.Parallel()
	var busyCalls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "17")
		switch path := r.URL.Path; {
		case path == "/crm/new", strings.HasPrefix(path, "/erp/bad"):
			http.NotFound(w, r)
		case path == "/erp/busy" && busyCalls.Add(1) == 1:
			fmt.Fprint(w, `{"ok": false}`)
		case path == "/erp/long":
			fmt.Fprintf(w, `{"pad": "%s", "ok": true}`, strings.Repeat("x", 20<<10))
		default:
			fmt.Fprint(w, `{"ok": true}`)
		}
	}))
	t.Cleanup(server.Close)
	f := fixture{partner: server.URL, kinds: builtin.Kinds()}
	node := enginetest.Start(t, enginetest.Setup{
		Channels: []string{f.text(lookups)},
		Kinds:    f.kinds,
		Env:      map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	f.url = node.Setup.URL
	store := node.MustQueue(t, "lookups", "store")
	// The second bad message is sent as a probe, and both are overtaken.
	for _, id := range []string{"bad1", "bad2", "new", "busy", "long"} {
		enginetest.Enqueue(t, store, "", `{"id":"`+id+`"}`)
	}
	// This takes two rounds of probes. The pause between them is 100 times the first probe, which a busy machine slows down.
	enginetest.AwaitCountsWithin(t, 3*time.Minute, store, record.Counts{Processed: 3, Errored: 2})

	const (
		cut       = "1 store : the reply to erp was cut or masked, or is not text"
		noHeaders = "2 store : the headers of the reply to erp were not kept"
	)
	for name, c := range map[string]struct {
		old, edited        string
		different, skipped []string
	}{
		"nothing":   {"", "", nil, []string{cut}},
		"a default": {`"none"`, `"basic"`, []string{"1 store sent: erp would be sent something else"}, []string{cut}},
		"the body": {"{tier,", "{id, tier,", []string{
			"3 store sent: erp would be sent something else", "2 store request: refused by erp, which would now be sent something else",
		}, nil},
		"a rule": {
			"[{when", "[{status: 404, then: filter}, {when",
			[]string{"2 store outcome: errored at erp, and would be filtered at erp"}, []string{cut},
		},
		"a later URL":    {"/confirm/", "/done/", []string{"2 store sent: confirm would be sent something else"}, []string{cut}},
		"another header": {"[Location]", "[Location, ETag]", nil, []string{noHeaders, cut}},
		"$headers":       {".ok == false", `.ok == false or $headers.busy != null`, nil, []string{noHeaders, cut}},
	} {
		t.Run(name, func(t *testing.T) {
			r := f.report(t, strings.Replace(lookups, c.old, c.edited, 1))
			wantGroups(t, r.Differences, c.different...)
			wantGroups(t, r.Skipped, c.skipped...)
			if text := fmt.Sprint(r); strings.Contains(text, secret) || strings.Contains(text, "errored at confirm") {
				t.Errorf("the secret, or what follows an unknown reply, shows in %+v", r)
			}
		})
	}
}

func TestARuleThatCannotBeEvaluatedAgainIsNotCompared(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the back-off after an outage")
	}
	t.Parallel()
	const channel = `
name: rules
devices:
  - {name: store, type: queue}
  - name: erp
    type: http-send
    url: PARTNER/{{ .id }}
    auth: {bearer: "${secret:REPLAY_TEST_TOKEN}"}
    on_reply:
      - {status: 200, when: '.token | endswith("${secret:REPLAY_TEST_TOKEN}") | not', then: error}
      - {status: 202, when: $attempt < 2, then: wait}
`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/late" {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		fmt.Fprintf(w, `{"token": %q}`, r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	f := fixture{partner: server.URL, kinds: builtin.Kinds()}
	node := enginetest.Start(t, enginetest.Setup{
		Channels: []string{f.text(channel)},
		Kinds:    f.kinds,
		Env:      map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	f.url = node.Setup.URL
	store := node.MustQueue(t, "rules", "store")
	enginetest.Enqueue(t, store, "", `{"id":"echo"}`)
	enginetest.Enqueue(t, store, "", `{"id":"late"}`)
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 2})

	r := f.report(t, channel)
	wantGroups(t, r.Differences)
	wantGroups(t, r.Skipped, "1 store : the reply to erp was cut or masked, or is not text",
		"1 store : a rule of erp reads $attempt, and the message had other tries too")
}
