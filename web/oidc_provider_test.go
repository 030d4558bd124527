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
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/auth/sso"
	"github.com/sluice-engine/sluice/web/route"
)

const clientSecret = "the-client-secret"

var providerKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // it fails only for a small size
	return key
})

// An ssoSite is a site with an OIDC provider on loopback. The group staff gives the role viewer, and platform gives
// administrator.
type ssoSite struct {
	*site
	options Options
	issuer  string
	log     strings.Builder
	// grants has a grant for each code, and userInfos an object for each access token.
	grants, userInfos sync.Map
}

// A grant is what the provider gives for a code, to whoever meets the challenge.
type grant struct{ challenge, callback, idToken, accessToken string }

// A login is what the provider says at one sign-in. Each object replaces some of the usual claims.
type login struct {
	idToken object
	// userInfo is nil if that endpoint fails.
	userInfo object
	// accessToken is nil for an opaque token.
	accessToken object
	// back replaces parameters of the callback.
	back url.Values
}

func newSSOSite(t *testing.T, roleClaims ...string) *ssoSite {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	s := &ssoSite{site: newSite(t)}
	keys := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: providerKey().Public(), KeyID: "k", Algorithm: oidc.RS256}}}
	mux := http.NewServeMux()
	mux.Handle("/keys", keys)
	mux.HandleFunc("/.well-known/openid-configuration", s.serveDiscovery)
	mux.HandleFunc("/token", s.serveToken)
	mux.HandleFunc("/userinfo", s.serveUserInfo)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.issuer = server.URL

	provider, err := sso.New(sso.Settings{
		Issuer: s.issuer, ClientID: "sluice", ClientSecret: clientSecret, RoleClaims: roleClaims,
		RoleValues: map[account.Role][]string{account.Viewer: {"staff"}, account.Administrator: {"platform"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	s.options = Options{Token: testToken, OIDC: provider, Log: slog.New(slog.NewTextHandler(&s.log, nil))}
	s.Server = New(s.node.Node, s.options)
	return s
}

func (s *ssoSite) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	issuer := "http://" + r.Host
	_ = route.WriteJSON(w, 200, object{
		"issuer": issuer, "authorization_endpoint": issuer + "/auth", "token_endpoint": issuer + "/token", "jwks_uri": issuer + "/keys",
		"userinfo_endpoint": issuer + "/userinfo", "scopes_supported": []string{"openid", "groups"},
	})
}

func (s *ssoSite) serveToken(w http.ResponseWriter, r *http.Request) {
	stored, _ := s.grants.LoadAndDelete(r.FormValue("code"))
	g, _ := stored.(grant)
	_, secret, _ := r.BasicAuth()
	challenge := oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier"))
	if secret != clientSecret || g.challenge != challenge || g.callback != r.FormValue("redirect_uri") {
		_ = route.WriteJSON(w, 400, object{"error": "invalid_grant", "error_description": secret})
		return
	}
	_ = route.WriteJSON(w, 200, object{"access_token": g.accessToken, "id_token": g.idToken})
}

func (s *ssoSite) serveUserInfo(w http.ResponseWriter, r *http.Request) {
	info, found := s.userInfos.Load(auth.BearerToken(r))
	if !found {
		http.Error(w, "cannot look up "+auth.BearerToken(r), http.StatusBadGateway)
		return
	}
	_ = route.WriteJSON(w, 200, info)
}

// authorize acts as the provider to which a response has redirected. It returns the request for the callback.
func (s *ssoSite) authorize(redirect *httptest.ResponseRecorder, l login) string {
	address, _ := url.Parse(redirect.Header().Get("Location"))
	asked := address.Query()
	with := func(usual, changes object) object {
		maps.Copy(usual, changes)
		return usual
	}
	sign := func(usual, changes object) string {
		claims := with(object{"iss": s.issuer, "sub": "1", "exp": time.Now().Add(time.Hour).Unix()}, usual)
		text, _ := json.Marshal(with(claims, changes))
		return oidctest.SignIDToken(providerKey(), "k", oidc.RS256, string(text))
	}
	g := grant{challenge: asked.Get("code_challenge"), callback: asked.Get("redirect_uri"), accessToken: "opaque-" + rand.Text()}
	g.idToken = sign(object{"aud": "sluice", "nonce": asked.Get("nonce"), "preferred_username": "Remote"}, l.idToken)
	if l.accessToken != nil {
		g.accessToken = sign(object{"aud": "account", "azp": "sluice", "jti": rand.Text()}, l.accessToken)
	}
	if l.userInfo != nil {
		s.userInfos.Store(g.accessToken, with(object{"sub": "1"}, l.userInfo))
	}
	code := rand.Text()
	s.grants.Store(code, g)
	query := url.Values{"code": {code}, "state": {asked.Get("state")}}
	maps.Copy(query, l.back)
	return "GET " + g.callback + "?" + query.Encode()
}

// signOn goes to the provider and comes back. The response has no cookie but that of a session.
func (s *ssoSite) signOn(l login) *httptest.ResponseRecorder {
	left := s.do("GET /sign-in/oidc?next=/account", nil, nil)
	w := s.do(s.authorize(left, l), nil, session(s.t, left))
	w.Header()["Set-Cookie"] = w.Header()["Set-Cookie"][1:] // the first only removes the cookie of the flow
	return w
}
