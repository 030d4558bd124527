package http_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, settings, body string) (devices.Result, devices.Notes) {
	t.Helper()
	m := devices.NewMessage([]byte(body))
	m.IdempotencyKey = "delivery-1"
	return devicetest.Open(t, httpdevice.SendKind(), settings).Process(t.Context(), m), m.TakeNotes()
}

type received struct {
	*http.Request
	body string
}

// receive returns what a partner gets of one message. HOST in settings is the partner's.
func receive(t *testing.T, settings, body string) received {
	t.Helper()
	requests := make(chan received, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r, string(body)}
	})
	if got, _ := send(t, strings.ReplaceAll(settings, "HOST", strings.TrimPrefix(url, "http://")), body); got.Outcome != devices.Passed {
		t.Fatalf("%q: got %+v", settings, got)
	}
	return <-requests
}

func TestContract(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	devicetest.CheckProcessor(t, httpdevice.SendKind(), "url: "+url+"/{{ $id }}")
}

func TestDefaults(t *testing.T) {
	for body, contentType := range map[string]string{
		`{"a": 1}`: "application/json",
		`{"a":`:    "text/plain; charset=utf-8",
		"\"\xff\"": "application/octet-stream",
		"a\x00":    "application/octet-stream",
	} {
		r := receive(t, "url: http://HOST", body)
		if r.Method != http.MethodPost || r.body != body || r.ContentLength != int64(len(body)) ||
			r.Header.Get("Content-Type") != contentType || r.Header.Get("Idempotency-Key") != "delivery-1" {
			t.Errorf("%q arrived as %s %q with %v", body, r.Method, r.body, r.Header)
		}
	}
}

func TestOwnHeadersWin(t *testing.T) {
	r := receive(t, `
url: http://user:pw@HOST
method: PUT
headers: {idempotency-key: "o-{{ .id }}", content-type: text/csv, Authorization: Bearer t, Host: partner.test}`, `{"id":7}`)
	for name, want := range map[string]string{"Idempotency-Key": "o-7", "Content-Type": "text/csv", "Authorization": "Bearer t"} {
		if got := strings.Join(r.Header.Values(name), ","); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if r.Method != http.MethodPut || r.Host != "partner.test" {
		t.Errorf("got %s for %s", r.Method, r.Host)
	}
}

func TestUserInURLIsBasicAuth(t *testing.T) {
	if user, password, _ := receive(t, "url: http://ann:p%40ss@HOST/", "").BasicAuth(); user != "ann" || password != "p@ss" {
		t.Errorf("got %q and %q", user, password)
	}
}

func TestGetAndHeadHaveNoBody(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		if r := receive(t, "url: http://HOST\nmethod: "+method, "{}"); r.Method != method || r.body != "" || r.Header.Get("Content-Type") != "" {
			t.Errorf("%s arrived as %s %q with %v", method, r.Method, r.body, r.Header)
		}
	}
}

func TestPlaceholdersAreEscapedForTheirPosition(t *testing.T) {
	for _, c := range []struct{ url, value, want string }{
		{"/a/{{ $body }}/b", "w/x?y#z %", "/a/w%2Fx%3Fy%23z%20%25/b"},
		{"/a/{{ $body }}/b", "1..2...", "/a/1..2.../b"},
		{"/a/{{ $body }}/b", "#12", "/a/%2312/b"},
		{"/a/{{ $body }}.json", "", "/a/.json"},
		{"/a/../{{ $body }}/", "b", "/a/../b/"},
		{"/a?q={{ $body }}", "..", "/a?q=.."},
		{"/{{ $body }}", "/@b\r\n\xff", "/%2F@b%0D%0A%FF"},
		{"/é {x}/{{ $body }}?a b", "w/x", "/%C3%A9%20%7Bx%7D/w%2Fx?a%20b"},
		{"?q={{ $body }}&r=1", "a&b=c d+#", "/?q=a%26b%3Dc%20d%2B%23&r=1"},
		{"/a#{{ $body }}", "b#%?", "/a"},
	} {
		if got := receive(t, "url: 'http://HOST"+c.url+"'", c.value).RequestURI; got != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.url, c.value, got, c.want)
		}
	}
}

func TestAValueThatCouldLeadToAnotherPathIsNotSent(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was sent", r.RequestURI) })
	for path, values := range map[string][]string{
		"/a/{{ $body }}/b":          {"..", ".", "", "/", "../x", "x/../..", `..\x`, "%2e%2E", "%252e%252e%252fx", "..;x", ".. ", "..\x00", "..?x", "\uFF0E\uFF0E"},
		"/a/{{ $body }}":            {"", "..", "./"},
		"/a/{{ $body }}{{ $body }}": {"."},
		"/a/.{{ $body }}?q=1":       {".", ""},
		"/a/x{{ $body }}":           {"/../y"},
	} {
		for _, value := range values {
			got, _ := send(t, "url: '"+url+path+"'", value)
			if got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, "could lead to another path") {
				t.Errorf("%s with %q: got %+v", path, value, got)
			}
		}
	}
}

func TestUnsendableMessageFailsPermanently(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	for settings, want := range map[string]string{
		"/{{ .missing }}":                        "url: ",
		"\nheaders: {X-Note: '{{ .lines }}'}":    "header X-Note: its value contains a line break",
		"\nheaders: {X-Note: '{{ .control }}'}":  "header X-Note: its value contains a line break",
		"\nheaders: {X-Other: '{{ .missing }}'}": "header X-Other: ",
	} {
		got, _ := send(t, "url: "+url+settings, `{"lines":"a\r\nX-More: b","control":"a\u0000"}`)
		if got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, want) {
			t.Errorf("%q: got %+v", settings, got)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"url: '{{ .url }}'":                                    "scheme or the host",
		"url: http{{ .s }}://a.test/":                          "scheme or the host",
		"url: http://{{ .host }}/a":                            "scheme or the host",
		"url: http://a.test{{ .path }}":                        "scheme or the host",
		"url: http://a.test:{{ .port }}/":                      "scheme or the host",
		"url: ftp://a.test/":                                   "http:// or https://",
		"url: a.test/orders":                                   "http:// or https://",
		"url: http:///orders":                                  "no host",
		"url: http://a.test:70000/":                            "port",
		"url: http://a.test/%2{{ .e }}":                        "not a valid URL",
		"url: http://ann:hunter2/x@a.test/":                    "not a valid URL",
		"url: http://a.test\nmethod: SEND":                     "POST",
		"url: http://a.test\nheaders: {a b: c}":                "not a header's name",
		"url: http://a.test\nheaders: {x-a: b, X-A: c}":        "twice",
		"url: http://a.test\nheaders: {content-length: '1'}":   "cannot be set",
		"url: http://a.test\nheaders: {X-A: \"b\\nc\"}":        "line break",
		"url: http://a.test\nheaders: {Host: '{{ .host }}.a'}": "no placeholder",
	} {
		if findings := devicetest.Refuse(t, httpdevice.SendKind(), settings, want); strings.Contains(findings, "hunter2") {
			t.Errorf("the password shows in %s", findings)
		}
	}
}

func TestDescriptionHasNoPassword(t *testing.T) {
	config := devicetest.Config(t, httpdevice.SendKind(), "url: https://ann:p@ss@a.test/o/{{ .id }}?to=b@c")
	if got := config.(devices.Describer).Describe(); got != "POST https://a.test/o/{{ .id }}?to=b@c" {
		t.Errorf("got %s", got)
	}
}
