package http_test

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
)

// An answer is what a partner gives to every request.
type answer struct {
	status int
	body   string
	// headers are written as a URL's query.
	headers string
}

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/x-test")
	headers, _ := url.ParseQuery(a.headers)
	for name, values := range headers {
		w.Header()[name] = values
	}
	w.WriteHeader(a.status)
	_, _ = io.WriteString(w, a.body)
}

// ask sends a message to a partner that gives this answer.
func ask(t *testing.T, settings string, m *devices.Message, a answer) devices.Result {
	t.Helper()
	return devicetest.Open(t, httpdevice.SendKind(), "url: "+serve(t, a.ServeHTTP)+"\n"+settings).Process(t.Context(), m)
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	const rules = `on_reply:
  - {status: 409, then: pass}
  - {status: [404, 410], then: filter, reason: "gone with {{ $status }} for {{ $key }}"}
  - {when: '$headers["X-State"] == "busy, very"', then: wait}
  - {when: .ok == false, then: retry, reason: "{{ .error }}"}
  - {status: 5XX, when: .fatal == true, then: error}
  - {status: 422, when: .code == "twice", then: pass}`
	// A worker runs jq on a reply of this size.
	padding := strings.Repeat("x", 100<<10)
	for _, c := range []struct {
		answer
		kind, reason string
	}{
		{answer{409, "", ""}, "pass", ""},
		{answer{410, "<gone/>", ""}, "filter", "gone with 410 for K"},
		{answer{200, "{}", "X-State=busy&X-State=very"}, "outage", "answered 200 OK"},
		{answer{201, `{"ok": false, "error": "no\nroom"}`, ""}, "transient", "no room"},
		{answer{200, "\uFEFF" + `{"ok": false}`, ""}, "transient", `answered 200 OK`},
		{answer{200, `{"pad": "` + padding + `", "ok": false, "error": "large"}`, ""}, "transient", "large"},
		{answer{200, `{"ok": true}`, ""}, "pass", ""},
		{answer{204, "", ""}, "pass", ""},
		{answer{400, `{"ok": false}`, ""}, "refusal", "400"},
		{answer{503, `{"fatal": true}`, "Retry-After=5"}, "refusal", "503"},
		{answer{500, `{}`, ""}, "doubtful, transient", "500"},
		{answer{422, `{"code": "twice"}`, ""}, "pass", ""},

		// A condition that fails never passes the message.
		{answer{200, "fine", ""}, "refusal", "answered 200 OK, but when in rule 4 of on_reply failed: jq: expected an object"},
		{answer{200, "<html>", "Content-Type=text/html"}, "doubtful", "rule 4"},
		{answer{502, "Bad gateway", ""}, "doubtful, transient", "Bad gateway; when in rule 5"},
		{answer{200, `{"ok": fa`, "Content-Length=99"}, "unanswered", "reply is incomplete"},
		{answer{422, `{"code": "tw`, "Content-Length=99"}, "unanswered", "reply is incomplete"},
	} {
		m := delivery(`{"ok": false}`)
		m.Key = "K"
		wantKind(t, ask(t, rules, m, c.answer), c.kind, c.reason)
		if string(m.Body()) != `{"ok": false}` || len(m.Meta) > 0 {
			t.Errorf("the message became %s with %v", m.Body(), m.Meta)
		}
	}
}

func TestConditionsReadEveryKindOfReply(t *testing.T) {
	for when, body := range map[string]string{
		`xpath("/r/code") == "7" and $status == 200 and $headers.Location == "/a"`: "<r><code>7</code></r>",
		`($headers | has("Location")) and ($headers | .["LOCATION"] == "/a")`:      "",
		`. == "ERROR 7" and $body == .`:                                            "ERROR 7",
		`. == null and $body == "" and $meta == {kept: "1"}`:                       "",
		`[limit(1; .a)] == [null] and ($meta | keys) == ["kept"]`:                  "",
		`.id == 9007199254740993 and .id != 9007199254740992`:                      `{"id": 9007199254740993}`,
	} {
		m := delivery("{}")
		m.SetMeta("kept", devices.Text("1"))
		wantKind(t, ask(t, "on_reply: [{status: 200, then: filter, when: '"+when+"'}]", m, answer{200, body, "Location=/a"}), "filter", "")
	}
	got := ask(t, "on_reply: [{then: filter, when: .error}]", delivery(""), answer{200, "{}", ""})
	wantKind(t, got, "refusal", "must give true or false")
}

func TestRulesHonourRetryAfter(t *testing.T) {
	for _, then := range []string{"wait", "retry"} {
		before := time.Now()
		got := ask(t, "on_reply: [{status: 202, then: "+then+"}]", delivery(""), answer{202, "", "Retry-After=90"})
		if got.Until.Before(before.Add(90 * time.Second)) {
			t.Errorf("%s: got %+v", then, got)
		}
	}
}

// endingExpression cancels the device's context while the reply is being
// evaluated.
type endingExpression struct {
	devices.Expression
	end func()
}

func (e endingExpression) Test(ctx context.Context, m *devices.Message) (bool, error) {
	e.end()
	return e.Expression.Test(ctx, m)
}

func TestAReceivedReplyIsEvaluatedAfterTheTimeOut(t *testing.T) {
	kind := httpdevice.SendKind()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config := devicetest.Config(t, kind, "on_reply: [{when: .ok == false, then: retry}]\nurl: "+serve(t, answer{200, "{}", ""}.ServeHTTP))
	rule := &config.(*httpdevice.SendConfig).OnReply[0]
	rule.When = endingExpression{rule.When, cancel}
	device, err := kind.Open(config, devicetest.Env(t))
	if err != nil {
		t.Fatal(err)
	}
	defer device.(io.Closer).Close()
	wantKind(t, device.(devices.Processor).Process(ctx, delivery("")), "pass", "")
}

func TestRulesThatErrorWithoutEvidence(t *testing.T) {
	device := devicetest.Open(t, httpdevice.SendKind(), `
on_reply:
  - {status: [408, 429, 502, 503, 504], then: wait}
  - {status: [3xx, 4xx, 5xx], then: error}
url: `+serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(status)
	})+"/{{ . }}")
	for status := 200; status < 600; status++ {
		want := "refusal"
		switch {
		case status < 300:
			want = "pass"
		case status == 408, status == 429, status >= 502 && status <= 504:
			want = "outage"
		}
		m := delivery(strconv.Itoa(status))
		m.Unanswered = true
		wantKind(t, device.Process(t.Context(), m), want, "")
	}
	// With this rule between the two, a 5xx uses the device's retry policy.
	wantKind(t, ask(t, "on_reply: [{status: 5xx, then: retry}]", delivery(""), answer{500, "", ""}), "transient", "500")
}

func TestRefusedRulesAndConflicts(t *testing.T) {
	for settings, want := range map[string]string{
		"on_reply: [{then: pass}]":                                          "needs status, when or both",
		"on_reply: [{status: 409}]":                                         `"then" is required`,
		"on_reply: [{status: 409, then: skip}]":                             "not a choice",
		"on_reply: [{status: [], then: pass}]":                              "matches no reply",
		"on_reply: [{status: 4x9, then: pass}]":                             "such as 5xx",
		"on_reply:\n- status: [404,\n    600]\n  then: pass":                ":4:5",
		"on_reply: [{when: $code == 1, then: pass}]":                        "there are $status, $headers",
		"on_reply: [{status: 409, then: pass, reason: done}]":               "has no reason",
		"on_reply: [{status: 404, then: pass, value: '1'}]":                 "set into",
		"into: meta.a\non_reply: [{status: 404, then: error, value: '1'}]":  "write then: pass",
		"on_reply: [{status: 4xx, then: error}, {status: 409, then: pass}]": "never used",
		"on_reply: [{when: $status == 404, then: pass}]":                    "sees only 2xx",
		`body: '"<id>{{ .id }}</id>"'`:                                      "takes no {{ }}",
		"into: body.items[0]":                                               "no index",
		"body: $status":                                                     "not defined",
		"body: .\nmethod: GET":                                              "GET sends no body",
		"into: body.a.b":                                                    "body.NAME",
		"into: body\npass_reply: true":                                      "keep one",
		"into: meta.a\nmethod: HEAD":                                        "no body",
		"into: meta.http_status":                                            "another name",
		"reply_headers: [a b]":                                              "not a header's name",
		"reply_headers: [Location, location]":                               "reply_location",
	} {
		devicetest.Refuse(t, httpdevice.SendKind(), "url: http://a.test\n"+settings, want)
	}
}
