package web

import (
	"fmt"
	"html"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/proxy"
	"github.com/sluice-engine/sluice/web/route"
)

// wantRefusal checks that a sign-in has started no session, and that its page has each of the texts.
func wantRefusal(t *testing.T, name string, w *httptest.ResponseRecorder, status int, texts ...string) {
	t.Helper()
	if w.Code != status || w.Header().Get("Set-Cookie") != "" {
		t.Errorf("%s: the response is %d with %v, want %d", name, w.Code, w.Header(), status)
	}
	page := html.UnescapeString(w.Body.String())
	for _, text := range texts {
		if !strings.Contains(page, text) {
			t.Errorf("%s: the page lacks %q: %s", name, text, regexp.MustCompile(`role="alert".*`).FindString(page))
		}
	}
}

func TestSignInByOIDC(t *testing.T) {
	s := newSSOSite(t, "realm.roles")
	wantAnswer(t, New(s.node.Node, Options{}).do("GET /sign-in/oidc", nil, nil), 404, "")
	flow := func(changes object, back url.Values) *httptest.ResponseRecorder {
		if changes["realm"] == nil {
			changes["realm"] = object{"roles": []string{"platform", "staff"}}
		}
		return s.signOn(login{idToken: changes, back: back})
	}
	accepted := flow(object{}, nil)
	wantAnswer(t, accepted, 303, "/account")
	first := session(t, accepted)
	wantAnswer(t, s.do("GET /users/remote", nil, first), 200, "")
	second := session(t, flow(object{"realm": object{"roles": "staff"}, "preferred_username": "renamed"}, nil))
	wantAnswer(t, s.do("GET /", nil, first), 303, "/sign-in")
	wantAnswer(t, s.do("GET /users", nil, second), 403, "")

	wantRefusal(t, "another state", flow(object{}, url.Values{"state": {"other"}}), 403, "not started in this browser")
	refusal := url.Values{"error": {"access_denied"}, "error_description": {"User is not assigned to the <app>."}}
	wantRefusal(t, "a refusal", flow(object{}, refusal), 403, `"access_denied" (User is not assigned to the <app>.)`)
	wantRefusal(t, "another code", flow(object{}, url.Values{"code": {"other"}}), 503)
	wantRefusal(t, "another nonce", flow(object{"nonce": "other"}, nil), 503)
	wantRefusal(t, "another audience", flow(object{"aud": "other"}, nil), 503)
	wantRefusal(t, "expired", flow(object{"exp": 1}, nil), 503)
	wantRefusal(t, "no role", flow(object{"realm": object{"roles": []any{"guest", object{}}}}, nil), 403, `"realm.roles" has only "guest"`)
	wantAnswer(t, s.do("GET "+OIDCCallback+"?code=code&state=", nil, nil), 403, "")
	wantAnswer(t, s.do("GET /", nil, second), 303, "/sign-in")
	wantAnswer(t, s.postPairs("/sign-in", nil, "name", "remote", "password", ""), 403, "")
	s.checkAll([]scenario{
		{request: "GET /sign-in", status: 200, has: parts("single sign-on")},
		{request: "POST " + apiUsers + "/remote", body: `{"role":"operator"}`, status: 400, has: parts("OIDC provider")},
		{request: "POST " + apiUsers + "/remote", body: `{"disabled":true}`, status: 200},
	})
	wantAnswer(t, flow(object{}, nil), 403, "")
	if log := s.log.String(); !strings.Contains(log, "the OIDC provider refused the code") || strings.Contains(log, clientSecret) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestOIDCClaimsAreFoundWhereProvidersPutThem(t *testing.T) {
	s := newSSOSite(t, "groups", "realm_access.roles")
	staff := object{"groups": []string{"staff"}}
	realm := object{"roles": []string{"offline_access", "staff"}}
	for name, l := range map[string]login{
		"only in the userinfo":             {userInfo: staff},
		"in the ID token, and no userinfo": {idToken: staff},
		"only in the access token":         {userInfo: object{}, accessToken: object{"realm_access": realm}},
	} {
		if w := s.signOn(l); w.Code != 303 {
			wantRefusal(t, name, w, 303, "?")
		}
	}
	for name, bad := range map[string]struct {
		login
		status int
		texts  []string
	}{
		"no claim": {login{userInfo: object{"email": "r@example.com", "roles": "staff"}}, 403,
			parts(`"groups" is missing`, "--oidc-scopes", "arrived: email, preferred_username, roles, sub")},
		"another subject's userinfo":     {login{userInfo: object{"sub": "2", "groups": "staff"}}, 503, nil},
		"another subject's access token": {login{userInfo: object{}, accessToken: object{"sub": "2", "realm_access": realm}}, 403, nil},
		"another client's access token":  {login{userInfo: object{}, accessToken: object{"azp": "other", "realm_access": realm}}, 403, nil},
		"another issuer's access token":  {login{userInfo: object{}, accessToken: object{"iss": "other", "realm_access": realm}}, 403, nil},
		"a failing userinfo":             {login{}, 403, parts("userinfo endpoint failed")},
	} {
		wantRefusal(t, name, s.signOn(bad.login), bad.status, bad.texts...)
	}
	if log := s.log.String(); !strings.Contains(log, "502 Bad Gateway") || strings.Contains(log, "opaque-") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestASignInWithoutARoleSuspendsTokensAndKeepsThem(t *testing.T) {
	s := newSSOSite(t, "groups")
	entitled := login{idToken: object{"groups": "staff"}}
	browser := session(t, s.signOn(entitled))
	_, secret, err := s.accounts.AddToken(t.Context(), "remote", access.NewToken{Name: "reports"})
	if err != nil {
		t.Fatal(err)
	}
	wantToken := func(status int, texts ...string) {
		t.Helper()
		for _, path := range []string{route.APIRoot + "/account", metricsPath} {
			s.check(scenario{request: "GET " + path, headers: headers{"Authorization": "Bearer " + secret}, status: status, has: texts})
		}
	}

	// These sign-ins do not show that the user has lost anything.
	overage := object{"_claim_names": object{"groups": "src1"}, "_claim_sources": object{"src1": object{"endpoint": s.issuer + "/graph"}}}
	wantRefusal(t, "overage", s.signOn(login{idToken: overage, userInfo: object{}}), 403, "group overage", "--oidc-role-claim roles")
	wantRefusal(t, "a failing userinfo", s.signOn(login{}), 403)
	wantToken(200)

	for _, info := range []object{{}, {"groups": "guests"}} {
		wantRefusal(t, "no group", s.signOn(login{userInfo: info}), 403)
		wantToken(401, "no role at their last sign-in")
		wantAnswer(t, s.do("GET /", nil, browser), 303, "/sign-in")
		s.check(scenario{request: "GET /users", status: 200, has: parts("remote", "suspended")})
		s.check(scenario{request: "GET " + apiUsers + "/remote", status: 200, has: parts(`"suspended":true`, "reports")})
		browser = session(t, s.signOn(entitled))
		wantToken(200)
	}
}

func TestEveryOIDCNameGetsAnAccountOfItsOwn(t *testing.T) {
	s := newSSOSite(t, "groups")
	s.tokenFor(auth.Operator) // adds the local user operator
	for i, c := range []struct{ name, email, want string }{
		{"Sean.O'Brien@example.com", "", `sean\.o'brien@example\.com`},
		{"Jane  Doe", "jane@example.com", "jane doe"},
		{"Jane Doe", "Jane.Doe2@example.com", `jane\.doe2@example\.com`},
		{"Jane Doe", "", `jane doe-\w{6}`},
		{"Jose\u0301", "", "josé"},
		{"Doe, John", "", "doe john"},
		{"admin", "", `admin-\w{6}`},
		{"Command Line", "", `command line-\w{6}`},
		{"operator", "", `operator-\w{6}`},
		{`CORP\jdoe`, "", "corp-jdoe"},
		{"kim_x.com#EXT#@example.com", "", `kim_x\.com-ext-@example\.com`},
		{"../a/b?c%2F\x00", "", "a-b-c-2f-"},
		{"🙂", "", "subject-12"},
		{"", "", "subject-13"},
		{strings.Repeat("é", 300), "", "é{100}"},
	} {
		claims := object{"sub": fmt.Sprint("subject|", i), "groups": "staff", "preferred_username": c.name, "email": c.email}
		var names [2]string
		for n := range names {
			page := s.do("GET /account", nil, session(t, s.signOn(login{idToken: claims}))).Body.String()
			names[n] = html.UnescapeString(regexp.MustCompile(`<h1>(.*)</h1>`).FindStringSubmatch(page)[1])
			claims["preferred_username"] = "a new name"
		}
		if !regexp.MustCompile("^"+c.want+"$").MatchString(names[0]) || names[1] != names[0] {
			t.Errorf("%q is named %q, want %s twice", c.name, names, c.want)
		}
		s.check(scenario{request: "GET " + apiUsers + "/" + url.PathEscape(names[0]), status: 200, has: parts(`"role":"viewer","sign_in":"oidc"`)})
	}
	list := s.check(scenario{request: "GET /users", status: 200}).Body.String()
	links := regexp.MustCompile(`href="(/users/[^"]+)">([^<]+)`).FindAllStringSubmatch(list, -1)
	for _, link := range links {
		s.check(scenario{request: "GET " + html.UnescapeString(link[1]), status: 200, has: parts("<h1>" + link[2] + "</h1>")})
	}
	if len(links) != 16 {
		t.Errorf("the page lists %d users", len(links))
	}
}

func TestTwoTabsSignInThroughAProxyAndReturnToAnotherNode(t *testing.T) {
	s := newSSOSite(t, "groups")
	s.options.BasePath = "/sluice"
	s.options.TrustedProxies = trustRecorder(t)
	first := New(s.node.Node, s.options)
	second := New(s.node.Node, s.options)
	forwarded := headers{"X-Forwarded-Proto": "https", "X-Forwarded-Host": "tools.example.com:8443"}
	staff := login{idToken: object{"groups": "staff"}}

	var cookies, callbacks []string
	pages := []string{"/jobs", "/events"}
	for _, page := range pages {
		left := first.do("GET /sluice/sign-in/oidc?next="+page, nil, forwarded)
		if cookie := cookieOf(t, left); !cookie.Secure || cookie.Path != "/sluice/sign-in/oidc" {
			t.Errorf("the flow's cookie is %v", cookie)
		}
		cookies = append(cookies, session(t, left)["Cookie"])
		callbacks = append(callbacks, s.authorize(left, staff))
	}
	forwarded["Cookie"] = strings.Join(cookies, "; ")
	var returned *httptest.ResponseRecorder
	for i, callback := range callbacks {
		if !strings.HasPrefix(callback, "GET https://tools.example.com:8443/sluice"+OIDCCallback+"?") {
			t.Errorf("the callback is %s", callback)
		}
		returned = second.do(callback, nil, forwarded)
		wantAnswer(t, returned, 303, "/sluice"+pages[i])
	}

	// The Back button repeats the callback.
	returned.Header()["Set-Cookie"] = returned.Header()["Set-Cookie"][1:]
	forwarded["Cookie"] = session(t, returned)["Cookie"]
	wantAnswer(t, first.do(callbacks[1], nil, forwarded), 303, "/sluice/")

	s.options.TrustedProxies = proxy.Trusted{}
	left := New(s.node.Node, s.options).do("GET /sluice/sign-in/oidc", nil, forwarded)
	if callback := s.authorize(left, staff); !strings.HasPrefix(callback, "GET http://example.com/sluice/") {
		t.Errorf("behind an untrusted proxy the callback is %s", callback)
	}
}

func TestFailedSignInsNeverBlockSingleSignOn(t *testing.T) {
	s := newSSOSite(t, "groups")
	for range 35 {
		wantAnswer(t, s.do("GET "+OIDCCallback+"?state=old", nil, nil), 403, "")
	}
	wantAnswer(t, s.signOn(login{idToken: object{"groups": "staff"}}), 303, "/account")
	wantAnswer(t, s.do("GET "+s.SignInPath(), nil, nil), 303, "/")
}
