package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func cameFrom(page string) headers { return headers{"Referer": "http://example.com" + page} }

// formBody encodes a form from alternating names and values.
func formBody(pairs ...string) io.Reader {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		values.Add(pair[0], pair[1])
	}
	return strings.NewReader(values.Encode())
}

func TestAFailedFormShowsItsErrorAndKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ids := s.seed()
	const password = "a long password"
	if _, err := s.accounts.AddUser(t.Context(), access.NewUser{Name: "ann", Role: account.Viewer, Password: new(password)}); err != nil {
		t.Fatal(err)
	}
	ann := session(t, s.do("POST /sign-in", formBody("name", "ann", "password", password), nil))
	ann["Authorization"] = ""
	confirm := store + "/actions?action=move&id=" + ids.errored
	s.checkAll([]scenario{
		{
			request: "POST /users", body: "name=Ann&role=operator&password=" + url.QueryEscape(password), status: http.StatusBadRequest,
			has:   parts(`rel="canonical" href="/users"`, `id="add-user"`, `id="problem"`, "ann", `value="Ann"`, "Type it again", `value="operator" checked`),
			lacks: parts(password, `value="viewer" checked`),
		},
		{
			request: "POST /users", body: "role=viewer&name=" + url.QueryEscape(`"><script>`), status: http.StatusBadRequest,
			has: parts(`value="&#34;&gt;&lt;script&gt;"`), lacks: parts("<script>"),
		},
		{
			request: "POST /account/password", headers: ann, body: "current=wrong&password=another+password&again=another+password",
			status: http.StatusForbidden, has: parts(`id="password"`, "That is not the current password", "</form>"), lacks: parts("another password"),
		},
		// Three forms of this page have the same action.
		{
			request: "POST /users/ann", body: "password=short", status: http.StatusBadRequest,
			has: parts(`id="role"`, "</form>", `id="password"`, `id="problem"`, "</form>", `id="disable"`),
		},
		{
			request: "POST /users/ann/tokens", body: "token=t1&name=%09&role=viewer&expires_in=365d", status: http.StatusBadRequest,
			has: parts(`id="new-token"`, `id="problem"`, `value="t1"`, `value="365d" selected`), lacks: parts(`value="90d" selected`),
		},
		{
			request: "POST " + store + "/actions", headers: cameFrom(confirm), status: http.StatusBadRequest,
			body: "action=move&id=" + ids.errored + "&to=no/where&from=top&note=as+agreed",
			has:  parts(`id="confirm"`, `id="problem"`, `value="top" checked`, `value="as agreed"`, "</form>"),
		},
		// A form without fields, or one that is gone, has its error above the page.
		{
			request: "POST /users/ann/tokens/revoke", body: "name=gone", status: http.StatusNotFound,
			has: parts(`id="problem"`, "<main", "API tokens"),
		},
		{
			request: "POST /messages/" + ids.processed + "/skip", headers: cameFrom(store), status: http.StatusBadRequest,
			has: parts(`href="`+store+`"`, `id="problem"`, "<main", `id="filter"`),
		},
		{request: "POST /users/nobody/remove", status: http.StatusNotFound, has: parts(`id="problem"`, "<main", `id="users"`)},
		{
			request: "GET " + store + "/actions?action=frobnicate&id=" + ids.errored, headers: cameFrom(store), status: http.StatusBadRequest,
			has: parts(`id="bulk"`, `id="problem"`, "</form>", `value="`+ids.errored+`"`, "checked"),
		},
		// The page that the browser names is shown only to those who may see it, and never if it is a download.
		{
			request: "POST /account/tokens", body: "name=", status: http.StatusBadRequest, has: parts(`href="/account"`, `id="problem"`),
			headers: headers{"Authorization": "", "Cookie": ann["Cookie"], "Referer": "http://example.com/users"}, lacks: parts("Add a user"),
		},
		{
			request: "POST /users", body: "name=", headers: cameFrom("/messages/" + ids.processed + "/body"), status: http.StatusBadRequest,
			has: parts(`id="add-user"`), lacks: parts("A-1"), wantHeaders: headers{"Content-Disposition": ""},
		},
	})
}

func TestNoFormEndsOnABareErrorPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	failed := 0
	for _, rt := range s.routes() {
		if rt.Method != http.MethodPost || rt.Summary != "" || rt.MinRole == auth.Anyone {
			continue
		}
		w := s.do("POST "+fillPattern(rt.Pattern, id), formBody("reason", "\x00"), s.as(auth.Administrator))
		if w.Code < http.StatusBadRequest {
			continue
		}
		failed++
		if !regexp.MustCompile(`role="alert">[^<]`).Match(w.Body.Bytes()) || regexp.MustCompile(`<h1>`+http.StatusText(w.Code)).Match(w.Body.Bytes()) {
			t.Errorf("POST %s gives a bare error page:\n%s", rt.Pattern, w.Body)
		}
	}
	if failed < 10 {
		t.Errorf("only %d forms failed", failed)
	}
}

func TestAFormSentAfterTheSessionEndedSaysThatNothingWasDone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	w := s.do("POST "+store+"/pause", formBody("reason", "lunch"), cameFrom(store+"?state=errored"))
	s.check(scenario{
		request: "GET " + w.Header().Get("Location"), status: http.StatusOK,
		has: parts("nothing was done", `name="next" value="`+store+`?state=errored"`),
	})
	s.check(scenario{request: "GET " + apiStore, status: http.StatusOK, lacks: parts("lunch")})
}

func TestADoubleClickMakesOneTokenAndShowsItBothTimes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	operator := session(t, s.do("GET "+s.SignInPath(), nil, nil))
	s.tokenFor(auth.Operator)
	var secrets [2]string
	var clicks sync.WaitGroup
	for i := range secrets {
		clicks.Go(func() {
			w := s.do("POST /users/operator/tokens", formBody("token", "t1", "name", "reports"), operator)
			secrets[i] = regexp.MustCompile(`sluice_\w+`).FindString(w.Body.String())
		})
	}
	clicks.Wait()
	if secrets[0] == "" || secrets[0] != secrets[1] {
		t.Fatalf("the two responses show the secrets %q", secrets)
	}
	s.check(scenario{request: "GET " + route.APIRoot + "/account", headers: headers{"Authorization": "Bearer " + secrets[0]}, status: http.StatusOK})
	// Another form, or another session, does not get the secret.
	s.checkAll([]scenario{
		{request: "POST /users/operator/tokens", body: "name=reports&token=t1", status: http.StatusBadRequest, lacks: parts(secrets[0])},
		{request: "POST /users/operator/tokens", body: "name=reports&token=t2", headers: operator, status: http.StatusBadRequest, lacks: parts(secrets[0])},
	})
}

// follow requests the page that a response redirects to, with its cookies.
func (s *site) follow(w *httptest.ResponseRecorder, has ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	h := headers{}
	for _, cookie := range w.Result().Cookies() {
		h["Cookie"] = cookie.Name + "=" + cookie.Value
	}
	return s.check(scenario{request: "GET " + w.Header().Get("Location"), headers: h, status: http.StatusOK, has: has})
}

func TestAFormThatChangesNothingSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pause := scenario{request: "POST " + store + "/pause", body: "reason=lunch", status: http.StatusSeeOther}
	if page := s.follow(s.check(pause)); strings.Contains(page.Body.String(), `id="notice"`) {
		t.Error("the first pause has a notice")
	}
	page := s.follow(s.check(pause), "Your request changed nothing, because the queue was already paused.")
	if cookies := page.Result().Cookies(); len(cookies) != 1 || cookies[0].MaxAge >= 0 {
		t.Errorf("the notice stays: %v", cookies)
	}

	s.tokenFor(auth.Administrator)
	s.check(scenario{request: "POST /users", body: "name=other&role=administrator&password=a+long+password", status: http.StatusSeeOther})
	self := scenario{request: "POST /users/administrator", body: "disabled=true", headers: s.as(auth.Administrator), status: http.StatusSeeOther}
	s.follow(s.check(self), "The change to your own account was made", "Sign in to Sluice")
}

func TestTheAddressOfAFormLeadsToItsPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.tokenFor(auth.Viewer)
	s.checkAll([]scenario{
		{request: "GET /users/viewer/tokens", status: http.StatusSeeOther, wantHeaders: headers{"Location": "/users/viewer"}},
		{request: "POST /users/viewer/tokens", body: "name=rv", status: http.StatusOK, has: parts(`rel="canonical" href="/users/viewer"`, `id="made"`)},
		{request: "POST /users/viewer/tokens/revoke", body: "name=rv", status: http.StatusSeeOther},
	})
}
