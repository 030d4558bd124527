package http_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestBodyIsWhatIsSent(t *testing.T) {
	for program, want := range map[string][2]string{
		`{order: .}`:           {`{"order":{"id":12345678901234567890123,"p":1.10}}`, "application/json"},
		`"<id>\(.id)</id>"`:    {"<id>12345678901234567890123</id>", "application/xml; charset=utf-8"},
		`$idempotency_key[:8]`: {"delivery", "text/plain; charset=utf-8"},
	} {
		r := receive(t, "url: http://HOST/{{ .p }}\nbody: '"+program+"'", `{"p": 1.10, "id": 12345678901234567890123}`)
		if got := [2]string{r.body, r.Header.Get("Content-Type")}; got != want || r.URL.Path != "/1.10" {
			t.Errorf("%s: got %q at %s", program, got, r.URL)
		}
	}
	wantKind(t, ask(t, "body: .missing", delivery("{}"), answer{status: 200}), "refusal", "body: jq gave null")
}

func TestXMLGetsItsMediaType(t *testing.T) {
	for body, want := range map[string]string{
		"\uFEFF<?xml version=\"1.0\"?>\r\n<!-- c --><a/>\r\n":             "application/xml; charset=utf-8",
		"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a b=\"\xe9\"/>":  "application/xml; charset=iso-8859-1",
		`<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"/>`: "application/soap+xml; charset=utf-8",
		"<b>bold</b> words": "text/plain; charset=utf-8",
		"<ann@a.test>":      "text/plain; charset=utf-8",
	} {
		if got := receive(t, "url: http://HOST", body).Header.Get("Content-Type"); got != want {
			t.Errorf("%q was sent as %s", body, got)
		}
	}
}

func TestHeaderNamesKeepTheirSpelling(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	head := make(chan string, 1)
	go func() {
		defer close(head)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		var raw strings.Builder
		_, _ = http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &raw)))
		head <- raw.String()
		fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
	}()
	got, _ := send(t, "url: http://"+listener.Addr().String()+"\nheaders: {SOAPAction: a, content-type: b, user-agent: c}", "")
	raw := <-head
	for _, line := range []string{"\nSOAPAction: a\r", "\ncontent-type: b\r", "\nUser-Agent: c\r"} {
		name, _, _ := strings.Cut(strings.ToLower(line), ":")
		if !strings.Contains(raw, line) || strings.Count(strings.ToLower(raw), name) != 1 {
			t.Errorf("got %+v, after sending %q", got, raw)
		}
	}
}

func TestAClientWithACertificateNamesItselfInTheForm(t *testing.T) {
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_id") != "id" || r.PostForm.Has("client_secret") || r.Header.Get("Authorization") != "" {
			t.Errorf("the token was asked for with %v and %v", r.PostForm, r.Header)
		}
		w.WriteHeader(http.StatusBadRequest)
	})
	cert := certtest.New(t)
	got, _ := send(t, fmt.Sprintf("url: https://127.0.0.1:1\ntls: {cert_file: %s, key_file: %s}\nauth: {oauth2: {client_id: id, token_url: '%s'}}", cert.File, cert.KeyFile, tokens), "")
	wantKind(t, got, "outage", "no OAuth2 token from "+strings.TrimPrefix(tokens, "http://")+": it answered 400")
}

func TestOnlyComputingWithASecretRestricts(t *testing.T) {
	loader := config.Loader{Kinds: builtin.Kinds(), Env: func(string) (string, bool) { return "a-secret", true }}
	for program, restricts := range map[string]bool{
		`{order: ., key: "KEY", n: (.items | length)}`: false,
		`. + {key: "KEY"} | del(.internal)`:            false,
		`.auth.key = "Bearer " + "KEY"`:                false,
		`"id=\(.id)&key=\("KEY" | @uri)"`:              false,
		`@html "<key>\("KEY")</key>"`:                  false,
		`if .a then ["KEY"] else . end`:                false,
		`{key: ("KEY" | @base64)}`:                     true,
		`@base64 "\("KEY")"`:                           true,
		`"KEY"[0:4]`:                                   true,
		`.key = "KEY" | .start = .key[0:4]`:            true,
		`"KEY" as $key | $key | ascii_upcase`:          true,
		`def key: "KEY"; key | explode`:                true,
		`"KEY" | try (. + 1) catch .`:                  true,
		`ltrimstr("KEY")`:                              true,
	} {
		body := strings.ReplaceAll(program, "KEY", "${secret:KEY}")
		channel, findings := loader.Parse("c.yaml", []byte("{name: c, devices: [{name: q, type: queue}, {name: d, type: http-send, url: 'http://a.test', body: '"+body+"'}]}"))
		if findings != nil || channel.Devices[1].UsesSecret != restricts {
			t.Errorf("%s: want restricted to be %t; findings: %v", program, restricts, findings)
		}
	}
}

func TestASecretInTheBodyIsSentAndNeverShown(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	const secret = `hunter2 "\(1)" \ and a long tail, so that jq cuts it`
	var calls atomic.Int32
	partner := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Key, Do string }
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Key != secret {
			t.Errorf("got %+v and %v", request, err)
		}
		switch request.Do {
		case "refuse":
			http.Error(w, strings.Repeat("x", 185)+request.Key, http.StatusBadRequest)
		case "confuse":
			fmt.Fprint(w, request.Key)
		case "explain":
			_ = json.NewEncoder(w).Encode(map[string]any{"ok": false, "error": request.Key})
		default:
			fmt.Fprintf(w, `{"ok": %t, "error": "busy"}`, calls.Add(1) > 1)
		}
	})
	node := enginetest.Start(t, enginetest.Setup{Kinds: builtin.Kinds(), Env: map[string]string{"KEY": secret}, Channels: []string{`
name: c
devices:
  - {name: q, type: queue}
  - name: erp
    type: http-send
    url: ` + partner + `
    body: '. + {key: "${secret:KEY}"}'
    on_reply: [{when: .ok == false, then: retry, reason: "{{ .error[:12] }}"}]
    into: meta.erp
    retry: {attempts: 2, initial: 1ms}
  - {name: later, type: filter, keep: $attempt > 2 or error("not yet")}`}})
	q := node.MustQueue(t, "c", "q")
	wants := map[string]string{
		`{"do":"book"}`: "not yet", `{"do":"refuse"}`: "x[redacted]", `{"do":"confuse"}`: `string ("[redacted]")`,
		`{"do":"explain"}`: "[redacted]", `[1]`: `{"key":"[redacted]"}`,
	}
	ids := map[string]string{}
	for body := range wants {
		id, _, err := q.Enqueue(t.Context(), enginetest.Message("", "", body))
		if err != nil {
			t.Fatal(err)
		}
		ids[body] = id
	}
	enginetest.AwaitCounts(t, q, record.Counts{Errored: 5})
	for body, want := range wants {
		m, err := node.Message(t.Context(), ids[body])
		if err != nil {
			t.Fatal(err)
		}
		final, _ := node.Body(t.Context(), ids[body], true, 0)
		shown, _ := json.Marshal(m)
		if !strings.Contains(m.Reason, want) || string(final) != body || strings.Contains(string(shown), "hunter") || strings.Contains(string(shown), `estricted":true`) {
			t.Errorf("%s became %s: %s", body, final, shown)
		}
	}

	// The reply is stored, so the later device's failure does not send the request again.
	if _, err := q.Act(t.Context(), operate.BulkAction{Action: record.Requeue, IDs: []string{ids[`{"do":"book"}`]}}); err != nil {
		t.Fatal(err)
	}
	enginetest.AwaitCounts(t, q, record.Counts{Errored: 4, Processed: 1})
	if calls.Load() != 2 {
		t.Errorf("the order was sent %d times", calls.Load())
	}
}

func TestAFilledValueInAFormattedStringIsEscaped(t *testing.T) {
	loader := config.Loader{Kinds: builtin.Kinds(), Env: func(string) (string, bool) { return `p&w<"\(1)`, true }}
	for program, want := range map[string]string{
		`@html "<k>${secret:KEY}</k>"`:     `<k>p&amp;w&lt;&quot;\(1)</k>`,
		`@uri "k=${KEY}&id=\(.id)"`:        `k=p%26w%3C%22%5C%281%29&id=7`,
		`@uri "k=\("${KEY}")" + " ${KEY}"`: `k=p%26w%3C%22%5C%281%29 p&w<"\(1)`,
	} {
		channel, findings := loader.Parse("c.yaml", []byte("{name: c, devices: [{name: q, type: queue}, {name: d, type: http-send, url: 'http://a.test', body: '"+program+"'}]}"))
		if findings != nil || channel.Devices[1].UsesSecret {
			t.Fatalf("%s: it is restricted, or has findings: %v", program, findings)
		}
		got, _, err := channel.Devices[1].Config.(*httpdevice.SendConfig).Body.Value(t.Context(), delivery(`{"id": 7}`))
		if err != nil || got.Data != want {
			t.Errorf("%s: got %s and %v", program, got.Data, err)
		}
	}
}
