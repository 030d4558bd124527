package web

import (
	"crypto/rand"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// sendForm is the scenario of a browser's post of the form. A "file" goes as one.
func sendForm(copyOf string, typed url.Values, status int, has ...string) scenario {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	_ = form.WriteField("token", rand.Text())
	for name, values := range typed {
		for _, value := range values {
			if name == "file" {
				file, _ := form.CreateFormFile(name, "body.bin")
				_, _ = file.Write([]byte(value))
			} else {
				_ = form.WriteField(name, strings.ReplaceAll(value, "\n", "\r\n"))
			}
		}
	}
	_ = form.Close()
	return scenario{request: "POST " + store + "/send?copy=" + copyOf, body: body.String(),
		headers: headers{"Content-Type": form.FormDataContentType()}, status: status, has: has}
}

// sendTwice posts the form as a double click does, and returns the new message's id.
func (s *site) sendTwice(copyOf string, typed url.Values) string {
	s.t.Helper()
	post := sendForm(copyOf, typed, 303)
	next := s.check(post).Header().Get("Location")
	post.wantHeaders = headers{"Location": next}
	s.check(post)
	return strings.TrimPrefix(next, "/messages/")
}

func (s *site) hasBody(id, want string) {
	s.t.Helper()
	if got := s.check(scenario{request: "GET /api/v1/messages/" + id + "/body", status: 200}).Body.String(); got != want {
		s.t.Errorf("message %s has the body %.80q, want %.80q", id, got, want)
	}
}

func TestSendKeepsExactBytes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	big := strings.Repeat("x", maxEditable+1)
	for _, tc := range []struct {
		original, page, want string
		typed                url.Values
	}{
		{original: "\na\r\nb\rc\n", page: "autofocus>\n\na\nb\nc\n<", want: "\na\r\nb\rc\n", typed: url.Values{"body": {"\na\nb\nc\n"}}},
		{original: "a\nb", page: "a\nb", want: "a\nc", typed: url.Values{"body": {"a\nc"}}},
		{original: "a\r\nb", page: "a\nb", want: "a\r\nc", typed: url.Values{"body": {"a\nc"}}},
		{original: "a\rb", page: "a\nb", want: "a\rc", typed: url.Values{"body": {"a\nc"}}},
		{original: "</textarea>", page: "&lt;/textarea&gt;", want: "", typed: url.Values{"body": {""}, "empty": {"yes"}}},
		{original: "\x00\xff", page: "is not text", want: "\x00\xff", typed: nil},
		{original: "\x00\xff", page: "is not text", want: "\xfe\n", typed: url.Values{"file": {"\xfe\n"}}},
		{original: big, page: "is over 256.0 KB", want: big, typed: nil},
	} {
		id := s.enqueue("", tc.original)
		s.check(scenario{request: "GET " + store + "/send?copy=" + id, status: 200, has: parts(tc.page)})
		s.hasBody(s.sendTwice(id, tc.typed), tc.want)
		s.hasBody(id, tc.original)
	}
	s.await(counts{Processed: 16})
}

func TestSendATestMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	typed := url.Values{"body": {"<a>\n"}, "key": {"ann"}, "name": {"n", ""}, "type": {"number", "text"}, "label": {"", ""}, "value": {"seven", ""}}
	s.check(sendForm("", typed, 400, "Nothing was sent", "is not a number", "&lt;a&gt;", `value="ann"`, "seven"))
	s.check(scenario{request: "GET /api/v1/audit", status: 200, has: parts("send a message", "refused")})
	typed["value"][0] = "7"
	id := s.sendTwice("", typed)
	if m := s.message(id); m.Key != "ann" || len(m.Metadata) != 1 || m.Metadata["n"] != (valueJSON{Type: "number", Value: "7"}) {
		t.Errorf("the message is %+v", m)
	}
	s.hasBody(id, "<a>\n")
	const send = "POST " + apiStore + "/send"
	s.checkAll([]scenario{
		sendForm("", url.Values{"body": {"kept"}, "more": {"rows"}}, 200, "kept"),
		sendForm("", url.Values{"body": {"a"}, "file": {"b"}}, 400, "one or the other"),
		sendForm("", url.Values{"file": {strings.Repeat("x", 3<<20)}}, 413, "the limit is 2MB"),
		{request: send, body: `{}`, status: 400, has: parts("body_base64")},
		{request: send, body: `{"body":"","metadata":{"a":{"type":"binary","value":"!"}}}`, status: 400, has: parts("not base64")},
		{request: send, body: `{"copy_of":"999"}`, status: 404},
		{request: "POST /api/v1/channels/spare/queues/idle/send", body: `{"copy_of":"` + id + `"}`, status: 400, has: parts("is in orders/store")},
	})
	s.hasBody(decode[sentJSON](t, s.check(scenario{request: send, body: `{"body_base64":"AP8="}`, status: 201})).ID, "\x00\xff")
	s.await(counts{Processed: 2})
}

func TestCopyIsLinkedStartsBeforeTheQueueAndPassesDedup(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: in, type: tap}
- {name: shape, type: shape}
- {name: store, type: queue, dedup: {key: .wrapped.id, window: 1h}}
- {name: partner, type: partner}
`)
	m := enginetest.Message("s-1", "ann", `{"id":1,"do":"refuse"}`)
	m.Meta = devices.Metadata{"note": devices.Text("a\r\nb\n")}
	id := s.tap.Emit(t.Context(), m)[0].ID
	s.await(counts{Errored: 1})
	s.check(scenario{request: "GET " + store + "/send?copy=" + id, status: 200, has: parts("at shape, ahead of the queue", "lets a copy pass")})
	fixed := s.sendTwice(id, url.Values{"body": {`{"id":1}`}, "key": {"ann"}, "name": {"note"}, "type": {"text"}, "label": {""}, "value": {"a\nb\n"}})
	s.await(counts{Shelved: 1, Processed: 1})
	original := s.message(id)
	edited := s.message(fixed)
	if edited.CopyOf != id || edited.Key != "ann" || edited.Metadata["note"].Value != "a\r\nb\n" || edited.History[0].Device != "shape" ||
		len(original.Copies) != 1 || original.Copies[0] != fixed {
		t.Errorf("the original is %+v\nand the copy %+v", original, edited)
	}
	s.checkAll([]scenario{
		{request: "GET /messages/" + id, status: 200, has: parts(`id="copies"`, `href="/messages/`+fixed+`"`)},
		{request: "GET /messages/" + fixed, status: 200, has: parts(`id="original"`, `href="/messages/`+id+`"`)},
		{request: "GET /search?q=s-1", status: 200, has: parts("An edited copy was processed in orders/store.", hopOf(id), hopOf(fixed))},
		{request: "POST " + apiStore + "/messages?copy=" + fixed, body: `{"id":1}`, status: 201},
		{request: "GET /messages/" + s.sendTwice("", url.Values{"body": {`{"wrapped":{"id":1}}`}}), status: 200,
			has: parts("a duplicate of message " + id)},
	})
	s.await(counts{Shelved: 1, Processed: 2, Filtered: 1})
}

func TestACopyTakesTheWordRedactedAsText(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue}\n")
	id := s.enqueue("", "key=hunter2")
	s.hasBody(s.sendTwice(id, url.Values{"body": {"key=[redacted]"}}), "key=[redacted]")
}

func TestASendDoesNotGoOnWithoutTheFileThatWasChosen(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	asks := parts("Choose the file again", `name="had_file"`, `name="without_file"`)
	s.checkAll([]scenario{
		sendForm(id, url.Values{"body": {"broken"}, "file": {"mended"}, "more": {"rows"}}, 200, asks...),
		sendForm(id, url.Values{"body": {"broken"}, "had_file": {"yes"}, "more": {"rows"}}, 200, asks...),
		sendForm(id, url.Values{"body": {"broken"}, "had_file": {"yes"}}, 400, asks...),
	})
	s.await(counts{Processed: 1, Errored: 1, Filtered: 1, Delayed: 1})
	s.hasBody(s.sendTwice(id, url.Values{"body": {"typed"}, "had_file": {"yes"}, "without_file": {"yes"}}), "typed")
}

func TestTheEditOfAPurgedMessageIsKept(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.check(sendForm("77", url.Values{"body": {"an hour of typing"}, "key": {"ann"}, "replaces": {"yes"}}, 404,
		`action="`+store+`/send"`, "Nothing was sent", "now sends a new message", "an hour of typing", `value="ann"`))
	s.await(counts{})
}
