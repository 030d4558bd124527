package web

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func wantAnswer(t *testing.T, w *httptest.ResponseRecorder, status int, location string) {
	t.Helper()
	if got := w.Header().Get("Location"); w.Code != status || got != location {
		t.Errorf("the response is %d to %q, want %d to %q", w.Code, got, status, location)
	}
}

func cookieOf(t *testing.T, w *httptest.ResponseRecorder) *http.Cookie {
	t.Helper()
	cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
	if err != nil {
		t.Fatalf("the answer %d has no cookie: %v", w.Code, err)
	}
	return cookie
}

func session(t *testing.T, w *httptest.ResponseRecorder) headers {
	t.Helper()
	cookie := cookieOf(t, w)
	return headers{"Cookie": cookie.Name + "=" + cookie.Value}
}

func TestSignInByLink(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	link := "GET " + s.SignInPath()
	first := s.do(link, nil, nil)
	wantAnswer(t, first, 303, "/")
	browser := session(t, first)
	wantAnswer(t, s.do("GET /", nil, browser), 200, "")
	wantAnswer(t, s.do("GET /api/v1/channels", nil, browser), 401, "")
	wantAnswer(t, s.do(link+"X", nil, nil), 403, "")
	wantAnswer(t, s.do(link, nil, browser), 303, "/")

	wantAnswer(t, s.do("POST /sign-out", nil, browser), 303, "/sign-in")
	wantAnswer(t, s.do("GET /", nil, browser), 303, "/sign-in")

	reusable := s.SignInPath()
	wantAnswer(t, s.do("GET /api/v1/channels", nil, headers{"Authorization": "Bearer " + strings.TrimPrefix(reusable, "/sign-in/")}), 401, "")
	plain := cookieOf(t, s.do("GET http://localhost:1"+reusable, nil, nil))
	secure := cookieOf(t, s.do("GET https://localhost:2"+reusable, nil, nil))
	if !plain.HttpOnly || plain.SameSite != http.SameSiteLaxMode || plain.Secure || !secure.Secure || plain.Name == secure.Name {
		t.Errorf("the cookies are %v and, under TLS on another port, %v", plain, secure)
	}
}

func TestSignInByToken(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	signInWith := func(server *Server, token, next string) *httptest.ResponseRecorder {
		return server.do("POST /sign-in", strings.NewReader(url.Values{"token": {token}, "next": {next}}.Encode()), nil)
	}
	const wanted = store + "?state=errored"
	signIn := "/sign-in?next=" + url.QueryEscape(wanted)
	wantAnswer(t, s.do("GET "+wanted, nil, nil), 303, signIn)
	s.check(scenario{request: "GET " + signIn, status: 200, has: parts(`name="next" value="` + wanted + `"`)})
	wantAnswer(t, signInWith(s.Server, "wrong", wanted), 403, "")
	accepted := signInWith(s.Server, testToken+"\n", wanted)
	wantAnswer(t, accepted, 303, wanted)
	wantAnswer(t, s.do("GET "+wanted, nil, session(t, accepted)), 200, "")

	for _, next := range []string{"", "https://example.com/", "//example.com", `/\example.com`, "/\t/example.com", "javascript:0"} {
		wantAnswer(t, signInWith(s.Server, testToken, next), 303, "/")
	}

	tokenless := New(s.node.Node, Options{})
	wantAnswer(t, signInWith(tokenless, "", "/"), 403, "")
	wantAnswer(t, tokenless.do("GET /api/v1/channels", nil, headers{"Authorization": "Bearer "}), 401, "")
}

func TestLinksExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{links: auth.NewTickets(maxLinks), setups: auth.NewTickets(maxLinks)}
		reusable := path.Base(s.SignInPath())
		setup := path.Base(s.SetupPath())
		time.Sleep(time.Hour - time.Second)
		if !s.setups.Valid(setup) {
			t.Error("a link expired early")
		}
		time.Sleep(time.Second)
		if s.setups.Valid(setup) || !s.links.Valid(reusable) {
			t.Error("after an hour, the reusable link is not the only good one")
		}
	})
}

func TestBrowserGuards(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.checkAll([]scenario{
		{request: "POST " + store + "/pause", headers: headers{"Sec-Fetch-Site": "same-site"}, status: 403},
		{request: "POST " + apiStore + "/pause", headers: headers{"Origin": "https://other.example"}, status: 403},
		{request: "GET " + apiStore, status: 200, has: parts(`"paused":false`)},
		{request: "GET /static/none.js", status: 404},
		{request: "POST /sign-in", body: strings.Repeat("x", int(route.MaxForm)+1), status: 413},
	})
	page := s.check(scenario{request: "GET /", status: 200,
		wantHeaders: headers{"Content-Security-Policy": contentPolicy, "Cache-Control": "no-store", "Referrer-Policy": "same-origin"}})
	types := map[string]string{"css": "text/css", "js": "javascript", "svg": "image/svg+xml"}
	assets := regexp.MustCompile(`/static/\w+\.(\w+)\?v=\w+`).FindAllStringSubmatch(page.Body.String(), -1)
	for _, asset := range assets {
		h := s.do("GET "+asset[0], nil, nil).Header()
		if !strings.Contains(h.Get("Content-Type"), types[asset[1]]) || !strings.Contains(h.Get("Cache-Control"), "immutable") {
			t.Errorf("%s comes with %v", asset[0], h)
		}
	}
	if len(assets) == 0 {
		t.Error("the page has no assets")
	}
}

func TestAPanicIsLoggedAndAnswered(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	var log strings.Builder
	s.Server = New(s.node.Node, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	s.router.Get("/api/v1/broken", func(http.ResponseWriter, *http.Request) { panic("a private cause") })
	s.check(scenario{request: "GET /api/v1/broken", status: 500, lacks: parts("private")})
	if !strings.Contains(log.String(), "a private cause") {
		t.Errorf("the log is %q", log.String())
	}
}

func TestWrongTokensAreLimited(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	const channels = "GET " + route.APIRoot + "/channels"
	user := s.as(auth.Viewer)
	wrong := func(n int) headers { return headers{"Authorization": "Bearer " + strings.Repeat("x", n)} }
	for range 40 {
		s.check(scenario{request: channels, headers: wrong(1), status: 401})
	}
	s.check(scenario{request: channels, status: 200})
	for n := 2; n <= 30; n++ {
		s.check(scenario{request: "POST " + apiStore + "/remote", headers: wrong(n), status: 401})
	}
	s.checkAll([]scenario{
		{request: channels, headers: wrong(31), status: 429, has: parts("too many failed attempts")},
		{request: channels, status: 429},
		{request: channels, headers: user, status: 200},
	})
	wantAnswer(t, s.postPairs("/sign-in", nil, "token", testToken), 303, "/")
}
