package web

import (
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/proxy"
	"github.com/sluice-engine/sluice/web/route"
)

// trustRecorder trusts the address that every request of [Server.do] comes from.
func trustRecorder(t *testing.T) proxy.Trusted {
	t.Helper()
	trusted, err := proxy.ParseTrusted([]string{"192.0.2.1"})
	if err != nil {
		t.Fatal(err)
	}
	return trusted
}

const testBasePath = "/tools/sluice"

func newSiteUnderPrefix(t *testing.T) *site {
	t.Helper()
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	s.Server = New(s.node.Node, Options{Token: testToken, BasePath: testBasePath})
	return s
}

// rootPaths returns the attributes of a page that begin with a slash, by their values. It leaves out those for text.
func rootPaths(page string) map[string]string {
	paths := map[string]string{}
	tokens := html.NewTokenizer(strings.NewReader(page))
	for tokens.Next() != html.ErrorToken {
		for _, a := range tokens.Token().Attr {
			if strings.HasPrefix(a.Val, "/") && !slices.Contains([]string{"value", "title", "placeholder", "aria-keyshortcuts"}, a.Key) {
				paths[a.Val] = a.Key
			}
		}
	}
	return paths
}

func TestNoLinkLeavesTheBasePath(t *testing.T) {
	s := newSiteUnderPrefix(t)
	ids := s.seed()
	s.tokenFor(auth.Viewer)
	// The crawl starts from every page of the route table, since some have no link to them.
	var pending []string
	for _, rt := range s.routes() {
		if rt.Method == "GET" && rt.Summary == "" {
			pending = append(pending, testBasePath+fillPattern(rt.Pattern, ids.errored))
		}
	}
	listed := len(pending)
	// Addresses that differ only in numbers and in the values of parameters lead to the same kind of page.
	variable := regexp.MustCompile(`=[^&]*|\d+`)
	seen := map[string]bool{}
	for i := 0; i < len(pending); i++ {
		address, _, _ := strings.Cut(pending[i], "#")
		kind := variable.ReplaceAllString(address, "")
		if i >= listed && seen[kind] {
			continue
		}
		seen[kind] = true
		w := s.do("GET "+address, nil, headers{"Authorization": "Bearer " + testToken})
		if i >= listed && w.Code == 404 {
			t.Errorf("the link %s leads nowhere", address)
		}
		paths := map[string]string{}
		if strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
			paths = rootPaths(w.Body.String())
		}
		if location := w.Header().Get("Location"); location != "" {
			paths[location] = "Location"
		}
		for path, attribute := range paths {
			rest, isInside := strings.CutPrefix(path, testBasePath+"/")
			if !isInside || strings.HasPrefix("/"+rest, testBasePath) {
				t.Errorf("%s has %s=%q", address, attribute, path)
			} else if !strings.HasSuffix(attribute, "action") {
				pending = append(pending, path)
			}
		}
	}
	if len(seen) < listed+20 {
		t.Errorf("the crawl saw %d kinds of address, of which %d are in the route table", len(seen), listed)
	}
	for name, file := range s.assets {
		if path := regexp.MustCompile("(url\\(|from |(fetch|import)\\()[\"'`]?/\\w").Find(file.content); path != nil {
			t.Errorf("%s has a path of its own: %s", name, path)
		}
	}
}

func TestRequestsAndResponsesUnderABasePath(t *testing.T) {
	s := newSiteUnderPrefix(t)
	const body = `<a href="/x">link</a>`
	sent := s.check(scenario{request: "POST " + testBasePath + apiStore + "/messages", body: body, status: 201})
	message := strings.Replace(sent.Header().Get("Location"), route.APIRoot, "", 1)
	s.checkAll([]scenario{
		{request: "GET " + sent.Header().Get("Location"), status: 200},
		{request: "GET " + message, status: 200, has: parts("href=&#34;/x&#34;"), lacks: parts(testBasePath + "/x")},
		{request: "GET " + message + "/body", status: 200, has: parts(body)},
		{request: "GET " + testBasePath + route.APIRoot + "/openapi.json", status: 200, has: parts(`"servers":[{"url":"` + testBasePath + `"}]`)},
		{request: "GET " + testBasePath + "?a=b", status: 308, wantHeaders: headers{"Location": testBasePath + "/?a=b"}},
		{request: "GET /", status: 404, has: parts("base path " + testBasePath + "/")},
		{request: "GET " + testBasePath + "x/", status: 404, has: parts("base path")},
		{request: "GET " + apiStore, status: 404, has: parts("base path " + testBasePath + "/")},
		{request: "GET /metrics", status: 404},
		{request: "GET " + testBasePath + "/metrics", status: 200},
		{request: "GET " + testBasePath + "/readyz", status: 200},
		{request: "GET /readyz", status: 200},
		{request: "GET /healthz", status: 200},
	})

	const wanted = store + "?state=errored"
	wantAnswer(t, s.do("GET "+testBasePath+wanted, nil, nil), 303, testBasePath+"/sign-in?next="+url.QueryEscape(wanted))
	signedIn := s.postPairs(testBasePath+"/sign-in", nil, "token", testToken, "next", wanted)
	wantAnswer(t, signedIn, 303, testBasePath+wanted)
	browser := session(t, signedIn)
	display := s.do("GET "+testBasePath+store+"?display=keep&limit=5", nil, browser)
	signedOut := s.do("POST "+testBasePath+"/sign-out", nil, browser)
	got := []string{cookieOf(t, signedIn).Path, cookieOf(t, display).Path, cookieOf(t, signedOut).Path}
	if !slices.Equal(got, []string{testBasePath + "/", testBasePath + store, testBasePath + "/"}) {
		t.Errorf("the cookies have the paths %q", got)
	}
}

func TestForwardedHeadersCountOnlyFromTrustedProxies(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	s.signedIn("ann", auth.Viewer)
	var log strings.Builder
	untrusting := New(s.node.Node, Options{Token: testToken, Log: slog.New(slog.NewTextHandler(&log, nil))})
	trusting := New(s.node.Node, Options{Token: testToken, TrustedProxies: trustRecorder(t)})
	from := func(address string) headers {
		return headers{"X-Forwarded-For": "203.0.113.66, " + address, "X-Forwarded-Proto": "https", "X-Forwarded-Host": "public.example"}
	}
	ann := []string{"name", "ann", "password", goodPassword}

	if cookieOf(t, untrusting.postPairs("/sign-in", from("198.51.100.1"), ann...)).Secure {
		t.Error("an untrusted proxy has made a cookie Secure")
	}
	if !cookieOf(t, untrusting.postPairs("/sign-in", headers{"Origin": "https://example.com"}, ann...)).Secure {
		t.Error("the cookie of a form on an HTTPS page is not Secure")
	}
	if !cookieOf(t, trusting.postPairs("/sign-in", from("198.51.100.2"), ann...)).Secure {
		t.Error("a trusted proxy has not made a cookie Secure")
	}
	s.check(scenario{request: "GET " + route.APIRoot + "/audit", status: 200,
		has: parts("198.51.100.2", "192.0.2.1"), lacks: parts("198.51.100.1", "203.0.113.66")})

	withOrigin := from("198.51.100.2")
	withOrigin["Origin"] = "http://public.example"
	wantAnswer(t, trusting.postPairs("/sign-in", withOrigin, ann...), 303, "/")
	wantRefusal(t, "an untrusted host", untrusting.postPairs("/sign-in", withOrigin, ann...), 403, "--trusted-proxies")
	if strings.Count(log.String(), "--trusted-proxies") != 1 {
		t.Errorf("the log is:\n%s", log.String())
	}

	// Wrong links use up an address as wrong passwords do, and cost no hashing.
	for i := range 60 {
		trusting.do("GET /sign-in/wrong", nil, from("198.51.100.3"))
		untrusting.do("GET /sign-in/wrong", nil, from(fmt.Sprint("198.51.100.", i)))
	}
	wantAnswer(t, trusting.postPairs("/sign-in", from("198.51.100.2"), ann...), 303, "/")
	wantAnswer(t, untrusting.postPairs("/sign-in", from("198.51.100.2"), ann...), 303, "/")
	for _, server := range []*Server{trusting, untrusting} {
		// The address regains an attempt every 10 seconds, which a slow run may see.
		limited := false
		for i := 0; i < 10 && !limited; i++ {
			limited = server.postPairs("/sign-in", from("198.51.100.3"), "name", fmt.Sprint("guess", i), "password", "wrong").Code == 429
		}
		if !limited {
			t.Error("guessing is not limited")
		}
	}
}
