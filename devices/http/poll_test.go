package http_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/polltest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

// A pagedAPI answers each path and query with a fixed page. A page may begin with a status and headers, a line each.
type pagedAPI struct {
	*httptest.Server
	t *testing.T

	mu       sync.Mutex
	pages    map[string]string
	requests []string
}

func newPagedAPI(t *testing.T, pages map[string]string) *pagedAPI {
	api := &pagedAPI{t: t, pages: pages}
	api.Server = httptest.NewServer(api)
	t.Cleanup(api.Close)
	return api
}

func (a *pagedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	name := strings.TrimSpace(r.RequestURI + " " + string(body))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests = append(a.requests, r.Method+" "+name+" "+r.Header.Get("Authorization"))
	page, found := a.pages[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	lines := strings.Split(strings.ReplaceAll(page, "HERE", a.URL), "\n")
	status := http.StatusOK
	for _, line := range lines[:len(lines)-1] {
		if name, value, isHeader := strings.Cut(line, ": "); isHeader {
			w.Header().Add(name, value)
		} else {
			status, _ = strconv.Atoi(line)
		}
	}
	w.WriteHeader(status)
	fmt.Fprint(w, lines[len(lines)-1])
}

func (a *pagedAPI) set(name, page string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pages[name] = page
}

func (a *pagedAPI) seen() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// settings are those of a source that polls only at its start, after a failure and when it is asked to.
func (a *pagedAPI) settings(path, more string) string {
	return fmt.Sprintf("url: '%s%s'\nid: .id\nevery: 1h\n%s", a.URL, path, more)
}

func (a *pagedAPI) poll(path, more string) *polltest.Rig {
	a.t.Helper()
	// The server's own memory for ids is over at once, so each test also shows that the source's is longer.
	setup := polltest.Setup{Options: engine.Options{Remember: time.Millisecond}, Env: map[string]string{"KEY": "key-0123456789"}}
	return polltest.Start(a.t, httpdevice.PollKind(), a.settings(path, more), setup)
}

func items(ids ...int) (bodies []string) {
	for _, id := range ids {
		bodies = append(bodies, fmt.Sprintf(`{"id":%d}`, id))
	}
	return bodies
}

const (
	afterCursor = `/t?after={{ $cursor // "" }}`
	byCursor    = "items: .data\ncursor: .next\n"
)

func TestPollContract(t *testing.T) {
	api := newPagedAPI(t, map[string]string{"/t": `[{"id":1}]`})
	devicetest.CheckSource(t, httpdevice.PollKind(), "url: "+api.URL+"/t\nid: .id\nevery: 20ms", api.CloseClientConnections)
}

func TestACursorIsFollowedPastAnEmptyPage(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{
		"/t?after=":                 `{"data": [{"id":1},{"id":2},{"id":1}], "next": "a&b c"}`,
		"/t?after=a%26b%20c":        `{"data": [], "next": 9007199254740993}`,
		"/t?after=9007199254740993": `{"data": [{"id":3}], "next": null}`,
	})
	r := api.poll(afterCursor, byCursor)
	r.Want(items(1, 2, 3)...)
	r.Restart("")
	api.set("/t?after=9007199254740993", `{"data": [{"id":3},{"id":4}], "next": ""}`)
	r.AwaitPoll()
	r.Want(items(1, 2, 3, 4)...)
	if first := slices.DeleteFunc(api.seen(), func(request string) bool { return request != "GET /t?after= " }); len(first) != 1 {
		t.Errorf("the first page was read %d times", len(first))
	}

	r.Reset(devices.CursorReset{Cursor: "a&b c", Again: true})
	r.AwaitPoll()
	r.Want(items(1, 2, 3, 4, 3, 4)...)
}

func TestLinksAreFollowedAndEachPollBeginsAtTheFirstPage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, first, second, last string }{
		"header": {
			"",
			"Link: </x>; title=\"a, rel=next\"; rel=prev\nLink: <HERE/t?page=2,b>; REL=\"last next\"\n[{\"id\":%d},{\"id\":2}]",
			"Link: <3>;rel=next, </t>; rel=first\n[]",
			`[{"id":3}]`,
		},
		"body": {
			"items: .value\nnext: .next",
			`{"value": [{"id":%d},{"id":2}], "next": "?page=2,b"}`,
			`{"value": [], "next": "HERE/3"}`,
			`{"value": [{"id":3}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := newPagedAPI(t, map[string]string{"/t": fmt.Sprintf(c.first, 1), "/t?page=2,b": c.second, "/3": c.last})
			r := api.poll("/t", c.settings+"\nauth: {bearer: '${secret:KEY}'}")
			r.Want(items(1, 2, 3)...)
			api.set("/t", fmt.Sprintf(c.first, 4))
			r.AwaitPoll()
			r.AwaitPoll()
			r.Want(items(1, 2, 3, 4)...)
			if !slices.Contains(api.seen(), "GET /3 Bearer key-0123456789") {
				t.Errorf("the last page was not read with the token: %q", api.seen())
			}
		})
	}
}

func TestALinkCannotLeadToAnotherServer(t *testing.T) {
	t.Parallel()
	other := newPagedAPI(t, nil)
	otherHost := strings.TrimPrefix(other.URL, "http://")
	api := newPagedAPI(t, map[string]string{})
	ownHost := strings.TrimPrefix(api.URL, "http://")
	for i, link := range []string{other.URL, "//" + otherHost + "/t", "http://" + ownHost + "@" + otherHost, "https://" + ownHost + "/t", "file:///t"} {
		path := "/" + strconv.Itoa(i)
		api.set(path, "Link: <"+link+">; rel=next\n"+`[{"id":1}]`)
		r := api.poll(path, "")
		r.WantError("only links to " + api.URL + " are followed")
		r.Want(items(1)...)
		r.Stop()
	}
	api.set("/moved", "302\nLocation: "+other.URL+"\n")
	api.poll("/moved", "").WantError("redirects are not followed")
	if len(other.seen()) > 0 {
		t.Errorf("the other server got %q", other.seen())
	}
}

func TestAnExpiredLinkRestartsTheListWithItsFirstCursor(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t?after=5": "Link: </old>; rel=next\n" + `[{"id":9}]`, "/old": "410\n", "/new": `[{"id":7}]`})
	r := api.poll(afterCursor, "start: 5\ncursor: '[$cursor, .[].id] | max'")
	r.WantError("the next poll begins at the first page")
	api.set("/t?after=9", "[]")
	api.set("/t?after=5", "Link: </new>; rel=next\n"+`[{"id":9}]`)
	r.AwaitPoll()
	r.AwaitPoll()
	r.Want(items(9, 7)...)
	r.Await("the cursor 9", func(s inspect.PollStatus) bool { return *s.Cursor == "9" })
}

func TestAPostCarriesTheCursorAndMoreEndsThePoll(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{
		`/t {"after":null,"key":"key-0123456789"}`: `{"data": [{"id":1}], "next": "7", "more": true}`,
		`/t {"after":"7","key":"key-0123456789"}`:  `{"data": [{"id":2}], "next": "8", "more": false}`,
	})
	r := api.poll("/t", byCursor+"more: .more\nmethod: POST\nbody: '{after: $cursor, key: \"${secret:KEY}\"}'")
	r.Await("a finished poll", func(s inspect.PollStatus) bool { return !s.NextPoll.IsZero() && s.Found == 2 && *s.Cursor == "8" })
	if len(api.seen()) != 2 {
		t.Errorf("the requests were %q", api.seen())
	}
	api.set(`/t {"after":"8","key":"key-0123456789"}`, `{"data": [], "more": true}`)
	r.Want(items(1, 2)...)
	r.WantError("more is true, and the reply gives no link and no new cursor")
}

func TestEndlessEmptyPagesEndThePoll(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"data": [{"id":1}], "next": %d}`, requests.Add(1))
	}))
	t.Cleanup(server.Close)
	r := (&pagedAPI{Server: server, t: t}).poll(afterCursor, byCursor)
	r.Await("a finished poll", func(s inspect.PollStatus) bool { return !s.NextPoll.IsZero() })
	if requests.Load() != 6 {
		t.Errorf("one poll made %d requests", requests.Load())
	}
}

func TestRetryAfterSetsTheNextPoll(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t": "429\nRetry-After: 7200\nslow down"})
	r := api.poll("/t", "")
	r.WantError("answered 429 Too Many Requests: slow down")
	r.Await("a poll in two hours", func(s inspect.PollStatus) bool { return time.Until(s.NextPoll) > 90*time.Minute })
	if len(api.seen()) != 1 {
		t.Errorf("the requests were %q", api.seen())
	}
	api.set("/t", `[{"id":1}]`)
	if err := r.PollNow(t.Context(), polltest.Channel); err != nil {
		t.Fatal(err)
	}
	r.Want(items(1)...)
}

func TestABadItemFailsAlone(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t": `[{"id":1}, {"name":"a"}, "text", {"id":""}, {"id":2}]`})
	r := api.poll("/t", "")
	r.Want(items(1, 2)...)
	r.WantErrored(".id gave null or nothing", ".id failed on it", ".id gave null or nothing")
}

func TestAnItemInAnotherCharsetFailsAloneUntilThatIsSet(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t": "Content-Type: application/json; charset=utf-8\n[{\"id\":1},{\"id\":\"M\xfcller\"},{\"id\":2}]"})
	r := api.poll("/t", "")
	r.Want(items(1, 2)...)
	r.WantErrored("bytes that are not UTF-8")
	r.Restart(api.settings("/t", "charset: windows-1252"))
	r.Want(append(items(1, 2), `{"id":"Müller"}`)...)
}

func TestTheServersLogDoesNotQuoteAReply(t *testing.T) {
	t.Parallel()
	for _, page := range []string{`{"patient": "Zebulon"}`, "500\nZebulon"} {
		var log proctest.Output
		api := newPagedAPI(t, map[string]string{"/t": page})
		setup := polltest.Setup{Options: engine.Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
		polltest.Start(t, httpdevice.PollKind(), api.settings("/t", ""), setup).WantError("Zebulon")
		if text := log.String(); strings.Contains(text, "Zebulon") || !strings.Contains(text, "answered") {
			t.Errorf("the log is %s", text)
		}
	}
}

func TestAPageThatCannotBeReadDoesNotMoveTheCursor(t *testing.T) {
	t.Parallel()
	for page, want := range map[string]string{
		`{"error": "bad key-0123456789", "next": "b"}`: `.data gave null and not an array (if the API leaves it out of an empty page, write .data // []); the reply is {"error": "bad [redacted]"`,
		`{"data": {"id":1}, "next": "b"}`:              ".data gave object and not an array",
		`{"next": "b", "data": [{"id":1}`:              "not valid JSON",
		`<!DOCTYPE html><html>Sign in</html>`:          "an HTML page",
		"Content-Length: 99\n{}":                       "its reply is incomplete",
		"500\n" + `{"data": [], "next": "b"}`:          "500 Internal Server Error",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			api := newPagedAPI(t, map[string]string{"/t?after=a": page})
			r := api.poll(afterCursor, byCursor+"start: a\nheaders: {X-Key: '${secret:KEY}'}")
			r.WantError(want)
			api.set("/t?after=a", `{"data": [{"id":1}]}`)
			r.AwaitPoll()
			r.Want(items(1)...)
		})
	}
}

func TestRefusedPollSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"url: http://a/t":                                     "id",
		"url: http://a/t\nid: .id\ncursor: .next":             "does not use the cursor",
		"url: http://a/t?a={{ $cursor }}\nid: .id":            "nothing sets",
		"url: http://{{ $cursor }}/t\nid: .id\ncursor: .a":    "scheme or the host",
		"url: http://a/t\nid: .id\nstart: 1":                  "no cursor to start",
		"url: http://a/t\nid: .id\nbody: '{}'":                "GET sends no body",
		"url: http://a/t\nid: $cursor":                        "$cursor",
		"url: http://a/t\nid: .id\nevery: 1m\ncron: '@daily'": "keep one of the two",
	} {
		devicetest.Refuse(t, httpdevice.PollKind(), settings, want)
	}
}

func TestAnItemThatIsTooDeepFailsAlone(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	api := newPagedAPI(t, map[string]string{"/t": `[{"id":1,"a":` + deep + `},{"id":2}]`})
	r := api.poll("/t", "")
	r.Want(items(2)...)
	r.WantErrored(".id failed on it")
}

func TestAnItemKeepsItsKeysAndEscapes(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t": `{"a": {"b": [{"s": "\ud83d <é>", "id": 1.50}]}}`})
	api.poll("/t", "items: .a.b").Want(`{"s":"\ud83d <é>","id":1.50}`)
}

func TestVersionsOfAnItem(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{"/t": `[{"id":1,"v":1},{"id":1,"v":2},{"id":2}]`})
	r := api.poll("/t", "")
	r.Want(`{"id":1,"v":1}`, `{"id":2}`)
	r.WantErrored("a different item on its page has the same id")

	r.Restart(api.settings("/t", "version: .v"))
	r.WantError("with the id .id, but now reads 127.0.0.1/t with the id .id and the version .v")
	api.set("/t", `[{"id":1,"v":3},{"id":1,"v":4},{"id":2}]`)
	r.Reset(devices.CursorReset{})
	r.AwaitPoll()
	r.Want(`{"id":1,"v":1}`, `{"id":2}`, `{"id":1,"v":3}`, `{"id":1,"v":4}`)
	r.WantErrored("the same id", "the item has no version")
}

func TestAFetchedTokenInALinkIsNotShown(t *testing.T) {
	t.Parallel()
	api := newPagedAPI(t, map[string]string{
		"/token grant_type=client_credentials": "Content-Type: application/json\n" + `{"access_token": "fetched-0123456789"}`,
		"/t":                                   "Link: </2?token=fetched-0123456789>; rel=next\n[]",
		"/2?token=fetched-0123456789":          "503\n",
	})
	r := api.poll("/t", "auth: {oauth2: {token_url: '"+api.URL+"/token', client_id: a, client_secret: client-secret}}")
	r.WantError("503")
	if cursor := *r.Status().Cursor; cursor != api.URL+"/2?token=[redacted]" {
		t.Errorf("the cursor is %s", cursor)
	}
}
