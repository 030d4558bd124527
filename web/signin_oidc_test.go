package web

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/route"
)

const clientSecret = "the-client-secret"

// A grant is what a provider gives for a code, to whoever meets the challenge.
type grant struct{ challenge, idToken string }

// startProvider serves OIDC on loopback, and exchanges each code in grants once.
func startProvider(t *testing.T, key *rsa.PrivateKey, grants *sync.Map) (issuer string) {
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	mux := http.NewServeMux()
	mux.Handle("/", discovery)
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		stored, _ := grants.LoadAndDelete(r.FormValue("code"))
		g, _ := stored.(grant)
		if _, secret, _ := r.BasicAuth(); secret != clientSecret || g.challenge != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			_ = route.WriteJSON(w, 400, object{"error": "invalid_grant", "error_description": secret})
			return
		}
		_ = route.WriteJSON(w, 200, object{"access_token": "unused", "id_token": g.idToken})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	discovery.SetIssuer(server.URL)
	return server.URL
}

func TestSignInByOIDC(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	s := newSite(t)
	wantAnswer(t, s.do("GET /sign-in/oidc", nil, nil), 404, "")
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // it fails only for a small size
	var grants sync.Map
	var log strings.Builder
	issuer := startProvider(t, key, &grants)
	provider, err := sso.New(sso.Settings{
		Issuer: issuer, ClientID: "sluice", ClientSecret: clientSecret, RedirectURL: "http://127.0.0.1" + OIDCCallback, RoleClaim: "realm.roles",
		RoleValues: map[account.Role][]string{account.Viewer: {"staff"}, account.Administrator: {"platform"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Server = New(s.node.Node, Options{Token: testToken, OIDC: provider, Log: slog.New(slog.NewTextHandler(&log, nil))})

	// flow goes to the provider and comes back, with changes to the usual claims and to the address of the return.
	flow := func(changes object, back url.Values) *httptest.ResponseRecorder {
		left := s.do("GET /sign-in/oidc?next=/account", nil, nil)
		address, _ := url.Parse(left.Header().Get("Location"))
		asked := address.Query()
		claims := object{
			"iss": issuer, "aud": "sluice", "sub": "1", "exp": time.Now().Add(time.Hour).Unix(), "nonce": asked.Get("nonce"),
			"preferred_username": "Remote", "realm": object{"roles": []string{"platform", "staff"}},
		}
		maps.Copy(claims, changes)
		text, _ := json.Marshal(claims)
		grants.Store("code", grant{asked.Get("code_challenge"), oidctest.SignIDToken(key, "k", oidc.RS256, string(text))})
		query := url.Values{"code": {"code"}, "state": {asked.Get("state")}}
		maps.Copy(query, back)
		w := s.do("GET "+OIDCCallback+"?"+query.Encode(), nil, session(t, left))
		w.Header()["Set-Cookie"] = w.Header()["Set-Cookie"][1:] // the first only removes the cookie of the flow
		return w
	}
	accepted := flow(nil, nil)
	wantAnswer(t, accepted, 303, "/account")
	first := session(t, accepted)
	wantAnswer(t, s.do("GET /users/remote", nil, first), 200, "")
	second := session(t, flow(object{"realm": object{"roles": "staff"}, "preferred_username": "renamed"}, nil))
	wantAnswer(t, s.do("GET /", nil, first), 303, "/sign-in")
	wantAnswer(t, s.do("GET /users", nil, second), 403, "")

	for name, bad := range map[string]struct {
		claims object
		back   url.Values
		status int
	}{
		"another state":    {back: url.Values{"state": {"other"}}, status: 403},
		"a refusal":        {back: url.Values{"error": {"access_denied"}}, status: 403},
		"another code":     {back: url.Values{"code": {"other"}}, status: 503},
		"another nonce":    {claims: object{"nonce": "other"}, status: 503},
		"another audience": {claims: object{"aud": "other"}, status: 503},
		"expired":          {claims: object{"exp": 1}, status: 503},
		"a taken name":     {claims: object{"sub": "2"}, status: 400},
		"the admin's name": {claims: object{"sub": "2", "preferred_username": "admin"}, status: 400},
		"no role":          {claims: object{"realm": object{"roles": []any{"guest", object{}}}}, status: 403},
	} {
		if w := flow(bad.claims, bad.back); w.Code != bad.status || w.Header().Get("Set-Cookie") != "" {
			t.Errorf("%s: the response is %d with %v, want %d", name, w.Code, w.Header(), bad.status)
		}
	}
	wantAnswer(t, s.do("GET "+OIDCCallback+"?code=code&state=", nil, nil), 403, "")
	wantAnswer(t, s.do("GET /", nil, second), 303, "/sign-in")
	wantAnswer(t, s.postPairs("/sign-in", nil, "name", "remote", "password", ""), 403, "")
	s.checkAll([]scenario{
		{request: "GET /sign-in", status: 200, has: parts("single sign-on")},
		{request: "POST " + apiUsers + "/remote", body: `{"role":"operator"}`, status: 400, has: parts("OIDC provider")},
		{request: "POST " + apiUsers + "/remote", body: `{"disabled":true}`, status: 200},
	})
	wantAnswer(t, flow(nil, nil), 403, "")
	if !strings.Contains(log.String(), "the OIDC provider refused the code") || strings.Contains(log.String(), clientSecret) {
		t.Errorf("the log is:\n%s", log.String())
	}
}
