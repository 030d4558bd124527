package http_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
)

func TestIntoKeepsTheRestOfTheBody(t *testing.T) {
	const (
		order   = `{ "z": 12345678901234567890123, "a": 1.10 }`
		passes  = "\non_reply: [{status: 404, then: pass}]"
		toField = "into: body.c"
	)
	with := func(value string) string { return strings.Replace(order, "1.10", `1.10,"c":`+value, 1) }
	for _, c := range []struct {
		settings, body string
		answer
		want string
	}{
		{toField, order, answer{200, "{\"n\": 9007199254740993}\n", ""}, with(`{"n": 9007199254740993}`)},
		{toField, order, answer{200, `<a b="é"/>`, ""}, with(`"<a b=\"é\"/>"`)},
		{toField, order, answer{204, "", ""}, with("null")},
		{toField, "\uFEFF{ }", answer{200, "\uFEFF1", ""}, `{"c":1 }`},
		{toField, `{"\u0063" : [1, {"c": 2}] , "d": 1e400}`, answer{200, "7", ""}, `{"\u0063" : 7 , "d": 1e400}`},
		{toField + passes, order, answer{404, `{"error": 1}`, ""}, with("null")},
		{toField + "\non_reply: [{status: 404, then: pass, value: '{tier: $status}'}]", order, answer{404, "<html>", ""}, with(`{"tier":404}`)},
		{toField + "\non_reply: [{status: 2xx, then: pass, value: .data}]", order, answer{200, `{"data": "007"}`, ""}, with(`"007"`)},
		{"into: body", order, answer{200, "\xff\x00", ""}, "\xff\x00"},
		{"into: body" + passes, order, answer{404, "none", ""}, order},
	} {
		m := delivery(c.body)
		wantKind(t, ask(t, c.settings, m, c.answer), "pass", "")
		if string(m.Body()) != c.want || m.Meta["http_status"].Data == "" {
			t.Errorf("%q with %+v: got %s and %v", c.settings, c.answer, m.Body(), m.Meta)
		}
	}
	wantKind(t, ask(t, toField, delivery(order), answer{200, "\xff", ""}), "refusal", "not text in its charset")
	wantKind(t, ask(t, toField, delivery(order), answer{200, "{", "Content-Length=9"}), "unanswered", "reply is incomplete")
}

func TestABodyThatCannotTakeTheReplyIsNotSent(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	for _, body := range []string{"", "[]", "null", "{"} {
		got, _ := send(t, "into: body.c\nurl: "+url, body)
		wantKind(t, got, "refusal", "not a JSON object")
	}
}

func TestReplyAndHeadersAsMetadata(t *testing.T) {
	for reply, want := range map[string]devices.Value{"[1]": devices.JSON("[1]"), "SO-1": devices.Text("SO-1"), "\xff": devices.Binary([]byte{0xff})} {
		m := delivery("order")
		m.SetMeta("reply_etag", devices.Text("of an earlier reply"))
		got := ask(t, "into: meta.erp\nreply_headers: [location, X-Next-Page, ETag]", m, answer{201, reply, "Location=/1&X-Next-Page=a&X-Next-Page=b"})
		meta := devices.Metadata{"erp": want, "http_status": devices.Number("201"), "reply_location": devices.Text("/1"), "reply_x_next_page": devices.Text("a, b")}
		if got != devices.Pass() || string(m.Body()) != "order" || !maps.Equal(m.Meta, meta) || m.Restricted {
			t.Errorf("%q: got %+v and %+v", reply, got, m)
		}
	}
}

func TestACredentialInWhatIsKeptRestrictsTheMessage(t *testing.T) {
	auth, _ := issuer(t, 3600)
	for _, settings := range []string{"into: meta.a", "reply_headers: [Location]", "reply_headers: [Set-Cookie]"} {
		m := delivery("{}")
		got := ask(t, settings+auth, m, answer{200, "opaque-access-token-1 opaque-access-token-2", "Location=opaque-access-token-2&Set-Cookie=opaque"})
		headers := m.TakeNotes().Exchange.ReplyHeaders
		if got != devices.Pass() || !m.Restricted || strings.Contains(headers["Location"]+headers["Set-Cookie"], "opaque") {
			t.Errorf("%s: got %+v, %+v and %v", settings, got, m, headers)
		}
	}
}

func packed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestPackedReplyIsUnpackedWithinTheLimit(t *testing.T) {
	kind, env := httpdevice.SendKind(), devicetest.Env(t)
	env.MaxBody = devices.KB
	const isGzip = "Content-Encoding=gzip"
	small := packed(gzip.NewWriter, "plain")
	for _, c := range []struct {
		answer
		kind, want string
	}{
		{answer{200, small, isGzip}, "pass", "plain"},
		{answer{200, packed(zlib.NewWriter, "plain"), "Content-Encoding=Deflate"}, "pass", "plain"},
		{answer{200, "", isGzip}, "pass", ""},
		{answer{422, small, isGzip}, "refusal", ": plain"},
		{answer{200, packed(gzip.NewWriter, strings.Repeat("0", 1<<18)), isGzip}, "refusal", "over the limit of 1KB"},
		{answer{200, "this is not packed", isGzip}, "refusal", "cannot be unpacked"},
		{answer{200, "packed", "Content-Encoding=br"}, "refusal", "encoded as br"},
		{answer{200, small[:15], isGzip + "&Content-Length=99"}, "unanswered", "reply is incomplete"},
	} {
		device, err := kind.Open(devicetest.Config(t, kind, "into: body\nheaders: {accept-encoding: gzip}\nurl: "+serve(t, c.ServeHTTP)), env)
		if err != nil {
			t.Fatal(err)
		}
		m := delivery("order")
		got := device.(devices.Processor).Process(t.Context(), m)
		device.(io.Closer).Close()
		if want := c.kind == "refusal" && c.status == 200; got.Taken != want {
			t.Errorf("%s: Taken is %v for %q", c.headers, got.Taken, got.Reason)
		}
		if c.kind != "pass" {
			wantKind(t, got, c.kind, c.want)
		} else if got != devices.Pass() || string(m.Body()) != c.want {
			t.Errorf("%s: got %+v and %q", c.headers, got, m.Body())
		}
	}
}

func TestIntoFollowsTheMediaTypeOfTheReply(t *testing.T) {
	for a, want := range map[answer]string{
		{200, "12e34", "Content-Type=text/plain"}:       `{"c":"12e34"}`,
		{200, "12e34", "Content-Type=application/json"}: `{"c":12e34}`,
		{200, "[1]", "Content-Type=text/html"}:          `{"c":[1]}`,
		{200, "", "Content-Type=text/plain"}:            `{"c":null}`,
	} {
		m := delivery("{}")
		wantKind(t, ask(t, "into: body.c", m, a), "pass", "")
		if string(m.Body()) != want || m.TakeNotes().Exchange.ReplyHeaders["Content-Type"] == "" {
			t.Errorf("%+v: got %s", a, m.Body())
		}
	}
	cut := answer{200, `{"id": 7, "na`, "Content-Type=application/problem%2Bjson"}
	wantKind(t, ask(t, "into: meta.c", delivery("{}"), cut), "refusal", "not valid JSON")
}

func TestAMaintenancePageIsNotUsedAsData(t *testing.T) {
	page := answer{200, "\uFEFF<?xml version='1.0'?>\n<!-- down -->\n<HTML><body>Back soon</body></HTML>", ""}
	for _, settings := range []string{
		"into: body",
		"into: body.c",
		`on_reply: [{when: 'xpath("//Fault") != null', then: error}]`,
		`on_reply: [{when: 'xpath("/r/ok") != "1"', then: error}]`,
		"into: meta.c\non_reply: [{status: 200, then: pass, value: .data}]",
	} {
		m := delivery("{}")
		got := ask(t, settings, m, page)
		wantKind(t, got, "doubtful", "answered 200 OK, but")
		if got.Taken || string(m.Body()) != "{}" {
			t.Errorf("%s: got %+v and %s", settings, got, m.Body())
		}
	}
	for _, settings := range []string{"", "pass_reply: true", "into: body\nheaders: {accept: text/html}"} {
		wantKind(t, ask(t, settings, delivery("{}"), page), "pass", "")
	}
	wantKind(t, ask(t, `on_reply: [{when: '$body | test("Back soon")', then: wait}]`, delivery("{}"), page), "outage", "")
}

func TestAnIncompleteReplyIsRecordedAsCut(t *testing.T) {
	m := delivery("{}")
	wantKind(t, ask(t, "", m, answer{200, "{", "Content-Length=9"}), "pass", "")
	if !m.TakeNotes().Exchange.Cut {
		t.Error("the reply is not recorded as cut")
	}
}
