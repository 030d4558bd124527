package web

import (
	"fmt"
	"html"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	apiUsers     = route.APIRoot + "/users"
	goodPassword = "a good password"
)

func (s *Server) postPairs(path string, h headers, pairs ...string) *httptest.ResponseRecorder {
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return s.do("POST "+path, strings.NewReader(form.Encode()), h)
}

// signedIn adds a user and returns their browser.
func (s *site) signedIn(name string, r auth.Role) headers {
	s.t.Helper()
	s.check(scenario{request: "POST " + apiUsers, body: fmt.Sprintf(`{"name":%q,"role":"%s","password":%q}`, name, r, goodPassword), status: 200})
	return session(s.t, s.postPairs("/sign-in", nil, "name", name, "password", goodPassword))
}

// execSQL runs SQL directly on the database, and returns how many rows it touched.
func (s *site) execSQL(sql string) int64 {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.node.Setup.URL)
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close(s.t.Context())
	tag, err := conn.Exec(s.t.Context(), sql)
	if err != nil {
		s.t.Fatal(err)
	}
	return tag.RowsAffected()
}

func TestTheSetupLinkMakesOneAdministrator(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	link := s.SetupPath()
	other := s.SetupPath()
	setUp := func(path, name, again string) *httptest.ResponseRecorder {
		return s.postPairs(path, nil, "name", name, "password", goodPassword, "again", again)
	}
	wantAnswer(t, s.do("GET "+link, nil, nil), 200, "")
	wantAnswer(t, setUp("/setup/guess", "root", goodPassword), 403, "")
	wantAnswer(t, setUp(link, "root", "a slip"), 400, "")
	wantAnswer(t, setUp(link, "Admin", goodPassword), 400, "")
	wantAnswer(t, s.do("GET /users", nil, session(t, setUp(link, "root", goodPassword))), 200, "")
	wantAnswer(t, s.do("GET "+link, nil, nil), 403, "")
	wantAnswer(t, setUp(other, "second", goodPassword), 403, "")
	s.check(scenario{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts(`"user":"root"`, "first administrator"), lacks: parts(link)})
}

func TestUsersAndTheirSessions(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	const name = "zoë+ops@example.com"
	path := apiUsers + "/" + url.QueryEscape(name)
	signIn := func(password string) *httptest.ResponseRecorder {
		return s.postPairs("/sign-in", nil, "name", " ZOË+ops@example.com", "password", password)
	}
	first := s.signedIn(name, auth.Operator)
	elsewhere := New(enginetest.Start(t, s.node.Setup).Node, Options{})
	wantAnswer(t, elsewhere.do("GET /account", nil, first), 200, "")

	second := session(t, signIn(goodPassword))
	const better = "a better password"
	wantAnswer(t, s.postPairs("/account/password", second, "current", "wrong", "password", better, "again", better), 403, "")
	second = session(t, s.postPairs("/account/password", second, "current", goodPassword, "password", better, "again", better))
	wantAnswer(t, s.do("GET /", nil, first), 303, "/sign-in")
	wantAnswer(t, s.do("GET /", nil, second), 200, "")
	wantAnswer(t, signIn(goodPassword), 403, "")

	s.check(scenario{request: "POST " + path, body: `{"role":"viewer"}`, status: 200, has: parts(`"role":"viewer"`), lacks: parts("argon")})
	wantAnswer(t, s.do("GET /", nil, second), 303, "/sign-in")
	third := session(t, signIn(better))
	s.check(scenario{request: "POST " + path, body: `{"disabled":true}`, status: 200})
	wantAnswer(t, signIn(better), 403, "")
	s.check(scenario{request: "POST " + path, body: `{"disabled":false}`, status: 200})
	wantAnswer(t, s.do("GET /", nil, third), 303, "/sign-in")

	fourth := session(t, signIn(better))
	s.execSQL(`UPDATE sluice.sign_in SET expires_at = expires_at - interval '12h'`)
	wantAnswer(t, s.do("GET /", nil, fourth), 303, "/sign-in")

	s.checkAll([]scenario{
		{request: "POST " + apiUsers, body: `{"name":"ZOË+ops@example.com","role":"viewer"}`, status: 400, has: parts("already a user")},
		{request: "POST " + apiUsers, body: `{"name":"<b>","role":"viewer"}`, status: 400, has: parts("letters, digits")},
		{request: "POST " + apiUsers, body: `{"name":"b","role":"king"}`, status: 400, has: parts("king")},
		{request: "POST " + path, body: `{"password":""}`, status: 400, has: parts("12 to 256")},
		{request: "POST " + path, status: 400, has: parts("name something to change")},
		{request: "POST " + path + "/remove", status: 200},
		{request: "GET " + path, status: 404},
		{request: "GET /users", status: 200, has: parts("There are no users yet")},
		{request: "GET /account", status: 200, has: parts("built-in administrator")},
	})
}

func TestSessionsAreBoundedAndEndWithTheServersToken(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	user := s.signedIn("someone", auth.Viewer)
	var browsers []headers
	for range 21 {
		browsers = append(browsers, session(t, s.postPairs("/sign-in", nil, "token", testToken)))
	}
	wantAnswer(t, s.do("GET /", nil, browsers[0]), 303, "/sign-in")
	wantAnswer(t, s.do("GET /", nil, browsers[1]), 200, "")
	rotated := New(s.node.Node, Options{Token: "another"})
	wantAnswer(t, rotated.do("GET /", nil, browsers[1]), 303, "/sign-in")
	wantAnswer(t, rotated.do("GET /", nil, user), 200, "")
}

func TestOneAdministratorAlwaysRemains(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	changes := map[string][2]string{"a": {"/remove", ""}, "b": {"", `{"role":"operator"}`}, "c": {"", `{"disabled":true}`}}
	for name := range changes {
		s.check(scenario{request: "POST " + apiUsers, body: `{"role":"administrator","name":"` + name + `"}`, status: 200})
	}
	var all sync.WaitGroup
	refused := make(chan string, len(changes))
	for name, change := range changes {
		all.Go(func() {
			if w := s.do("POST "+apiUsers+"/"+name+change[0], strings.NewReader(change[1]), headers{"Authorization": "Bearer " + testToken}); w.Code != 200 {
				refused <- name
			}
		})
	}
	all.Wait()
	if len(refused) != 1 {
		t.Fatalf("%d of the changes were refused, want 1", len(refused))
	}
	last := <-refused
	for _, change := range changes {
		s.check(scenario{request: "POST " + apiUsers + "/" + last + change[0], body: change[1], status: 400, has: parts("last administrator")})
	}
}

func TestTokens(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	browser := s.signedIn("ops", auth.Operator)
	const name, user, account = `<i>"nightly"</i>`, apiUsers + "/ops", "GET " + route.APIRoot + "/account"
	made := s.postPairs("/account/tokens", browser, "name", name, "expires_in", "1d")
	secret := regexp.MustCompile(`sluice_\w{26}`).FindString(made.Body.String())
	program := headers{"Authorization": "Bearer " + secret}
	wantAnswer(t, s.postPairs("/account/tokens", browser, "name", name), 400, "")
	wantAnswer(t, s.postPairs("/account/tokens", browser, "name", "higher", "role", "administrator"), 400, "")
	wantAnswer(t, s.postPairs("/account/tokens", program, "name", "everlasting"), 403, "")
	if n := s.execSQL(`SELECT FROM sluice.token t, sluice.audit a WHERE strpos(t::text || a::text, '` + secret + `') > 0`); n > 0 {
		t.Error("the secret is stored")
	}
	lesser := decode[tokenJSON](t, s.check(scenario{request: "POST " + user + "/tokens", body: `{"name":"lesser","role":"viewer"}`, status: 200}))
	reader := headers{"Authorization": "Bearer " + lesser.Secret}
	s.checkAll([]scenario{
		{request: account, headers: program, status: 200, has: parts(`"name":"ops","role":"operator"`, `"expires_at"`, `"used_at"`), lacks: parts(secret)},
		{request: "GET /users/ops", status: 200, has: parts(html.EscapeString(name)), lacks: parts(secret, "<i>")},
		{request: "POST " + apiStore + "/pause", headers: reader, status: 403},
		{request: "POST " + user + "/tokens", body: `{"name":"x","expires_in":"soon"}`, status: 400, has: parts("soon")},
		{request: "POST " + user, body: `{"role":"viewer"}`, status: 200},
		{request: "POST " + apiStore + "/pause", headers: program, status: 403},
		{request: "POST " + user, body: `{"disabled":true}`, status: 200},
		{request: account, headers: program, status: 401},
		{request: "POST " + user, body: `{"disabled":false}`, status: 200},
		{request: account, headers: program, status: 200},
	})
	s.execSQL(`UPDATE sluice.token SET expires_at = expires_at - interval '25h'`)
	s.checkAll([]scenario{
		{request: account, headers: program, status: 401},
		{request: account, headers: reader, status: 200},
		{request: "POST " + user + "/tokens/revoke", body: `{"name":"lesser"}`, status: 200},
		{request: account, headers: reader, status: 401},
	})
}

func TestFailedSignInsAreLimited(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	for range 10 {
		wantAnswer(t, s.postPairs("/sign-in", nil, "token", "wrong"), 403, "")
	}
	if w := s.postPairs("/sign-in", nil, "token", testToken); w.Code != 429 || w.Header().Get("Retry-After") == "" {
		t.Errorf("the response is %d with %v", w.Code, w.Header())
	}

}
