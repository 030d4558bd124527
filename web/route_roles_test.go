package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// routeRoles gives the least role of every route. ~ stands for the API's root,
// C for a channel, Q for a queue and S for a device's SQS queues.
var routeRoles = map[auth.Role]string{
	auth.Anyone: `
		GET /healthz, GET /readyz, GET /static/{name}, POST ~Q/remote,
		GET /sign-in, POST /sign-in, GET /sign-in/{code}, GET /sign-in/oidc, GET /sign-in/oidc/callback, GET /setup/{code}, POST /setup/{code}`,
	auth.Viewer: `
		POST /sign-out, GET /session, GET /account, POST /account/password, POST /account/tokens, POST /account/tokens/revoke,
		GET ~/account, POST ~/account/password, GET ~/openapi.json, GET /metrics,
		GET /stranded, GET ~/stranded,
		GET /, GET /flow, GET Q/charts, GET Q/diagnosis,
		GET ~/alerts, GET ~/channels, GET ~/flow, GET ~/series, GET ~C/series, GET ~Q/series, GET ~Q/diagnosis,
		GET /search, GET /traces/{id}, GET /messages/{id}, GET ~/search, GET ~/traces/{id}, GET ~/messages/{id},
		GET Q, GET ~Q, GET ~Q/messages, GET ~Q/messages/count, GET ~Q/files,
		GET Q/errors, GET /jobs, GET /jobs/{id}, GET ~Q/errors, GET ~/jobs, GET ~/jobs/{id},
		GET /events, GET ~/events,
		GET /totals, GET /totals.csv, GET Q/totals, GET Q/totals.csv, GET ~/totals, GET ~/totals.csv, GET ~Q/totals, GET ~Q/totals.csv,
		GET C, GET Q/settings, GET ~C, GET ~Q/settings, GET ~Q/keys,
		GET /nodes, GET ~/nodes,
		GET /sqs, GET /sqs/{channel}/{device}/{name}, GET ~S, GET ~S/{name}, GET ~S/{name}/redrives`,
	auth.Operator: `
		GET /messages/{id}/body, GET ~/messages/{id}/body,
		GET /messages/{id}/jq, POST ~/messages/{id}/jq, GET /messages/{id}/test, GET /messages/{id}/test.yaml, GET ~/messages/{id}/test.yaml,
		GET Q/send, POST Q/send, POST ~Q/send, POST ~Q/messages,
		GET Q/actions, POST Q/actions, POST /jobs/{id}/cancel, POST ~Q/actions, POST ~Q/actions/dry-run, POST ~/jobs/{id}/cancel,
		GET Q/export, GET Q/import, POST Q/import, GET ~Q/export, POST ~Q/import,
		POST Q/pause, POST Q/resume, POST Q/keys/pause, POST Q/keys/resume,
		POST ~Q/pause, POST ~Q/resume, POST ~Q/keys/pause, POST ~Q/keys/resume,
		POST /messages/{id}/error, POST ~/messages/{id}/error,
		POST /messages/{id}/retry, POST /messages/{id}/skip, POST ~/messages/{id}/retry, POST ~/messages/{id}/skip,
		POST C/stop, POST C/start, POST C/source/pause, POST C/source/resume, POST C/source/poll, POST C/source/reset,
		POST ~C/stop, POST ~C/start, POST ~C/source/pause, POST ~C/source/resume, POST ~C/source/poll, POST ~C/source/reset, GET ~C/file,
		POST /sqs/{channel}/{device}/{name}/redrive, POST ~S/{name}/messages, POST ~S/{name}/redrives`,
	auth.Administrator: `
		GET /debug/pprof/, GET /debug/pprof/{name},
		POST ~/reload,
		GET /erasures, GET /erasures/{id}, POST /erasures/dry-run, POST /erasures, GET ~/erasures, GET ~/erasures/{id}, POST ~/erasures,
		GET /users, POST /users, GET /users/{user}, POST /users/{user}, POST /users/{user}/remove,
		POST /users/{user}/tokens, POST /users/{user}/tokens/revoke, GET /audit, GET /audit/export,
		GET ~/users, POST ~/users, GET ~/users/{user}, POST ~/users/{user}, POST ~/users/{user}/remove,
		GET /nodes/reload, POST /nodes/reload,
		POST ~/users/{user}/tokens, POST ~/users/{user}/tokens/revoke, GET ~/audit, GET ~/audit/export`,
}

func minRoles() map[string]auth.Role {
	// GET and POST are listed so that their letters are not expanded, such as the S in POST.
	expand := strings.NewReplacer("GET", "GET", "POST", "POST",
		"~", route.APIRoot, "C", channelPattern, "Q", queuePattern, "S", channelPattern+"/devices/{device}/sqs/queues")
	minRole := map[string]auth.Role{}
	for r, list := range routeRoles {
		for name := range strings.SplitSeq(list, ",") {
			minRole[expand.Replace(strings.TrimSpace(name))] = r
		}
	}
	return minRole
}

// fillPattern gives a value to each path parameter. It must list every parameter that a route has.
// It names a device that has no SQS, so that no request leaves the process.
func fillPattern(pattern, id string) string {
	return strings.NewReplacer("{channel}", "orders", "{queue}", "store", "{id}", id,
		"{device}", "partner", "{name}", "base.css", "{code}", "guess", "{user}", "nobody").Replace(pattern)
}

func TestEveryRouteAdmitsItsRolesAndNoOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	table := minRoles()
	cookie := session(t, s.do("GET "+s.SignInPath(), nil, nil))
	anonymous := []headers{
		nil, {"Authorization": "Bearer "}, {"Authorization": "Bearer sluice_wrong"}, {"Authorization": "Basic " + testToken},
		{"Cookie": cookie["Cookie"] + "X"},
	}
	err := chi.Walk(s.router, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		name := method + " " + pattern
		api := strings.HasPrefix(pattern, route.APIRoot) || isForTools(pattern)
		request := fillPattern(name, id)
		minRole, listed := table[name]
		delete(table, name)
		if !listed {
			t.Errorf("%s is not in routeRoles: decide who may use it", name)
			return nil
		}
		outsiders := anonymous
		if api {
			outsiders = append(slices.Clone(anonymous), cookie)
		}
		for _, h := range outsiders {
			w := s.do(request, nil, h)
			refused := w.Code == http.StatusSeeOther && strings.HasPrefix(w.Header().Get("Location"), "/sign-in")
			if api {
				refused = w.Code == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") != ""
			}
			if body := w.Body.String(); refused != (minRole > auth.Anyone || api) || w.Header().Get("Set-Cookie") != "" ||
				strings.Contains(body, "orders") || strings.Contains(body, "node-1") {
				t.Errorf("%s answers an anonymous caller who has %v with %d, %v:\n%.500s", name, h, w.Code, w.Header(), body)
			}
		}
		for r := auth.Viewer; r <= auth.Administrator && minRole > auth.Anyone; r++ {
			w := s.do(request, nil, s.as(r))
			refused := w.Code == http.StatusForbidden && strings.Contains(w.Body.String(), "needs the role "+minRole.String())
			unknown := w.Code == http.StatusUnauthorized || strings.HasPrefix(w.Header().Get("Location"), "/sign-in") && pattern != "/sign-out"
			if refused != (r < minRole) || unknown || w.Code >= 500 {
				t.Errorf("%s, which is for the role %s, answers the role %s with %d:\n%.500s", name, minRole, r, w.Code, w.Body)
			}
		}
		return nil
	})
	if err != nil || len(table) > 0 {
		t.Errorf("these are in routeRoles, and are no routes: %v (%v)", table, err)
	}
	wantAnswer(t, s.do("GET /api/v1/nothing", nil, nil), 401, "")
	for _, rt := range s.routes() {
		if want, listed := minRoles()[rt.Method+" "+rt.Pattern]; listed && rt.MinRole != want {
			t.Errorf("%s %s is for the role %s, want %s", rt.Method, rt.Pattern, rt.MinRole, want)
		}
		if rt.Method != http.MethodGet && rt.MinRole > auth.Anyone && rt.Action == "" && !strings.HasSuffix(rt.Pattern, "/dry-run") {
			t.Errorf("%s %s is not recorded in the audit log", rt.Method, rt.Pattern)
		}
	}
}

// marker begins all that a viewer must not see. It has letters only, because error groups replace numbers.
const marker = "zqzq"

// plantMarkers runs a message for each outcome through a device that marks all that it can, and returns their ids.
func plantMarkers(t *testing.T) (s *site, ids []string) {
	partner := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(marker + "final"))
		m.SetMeta(marker+"name", devices.Text(marker+"set"))
		m.Log(slog.LevelWarn, marker+"log")
		m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 422, Request: "POST /" + marker + "url", Status: "422 " + marker + "status",
			Reply: []byte(marker + "reply")})
		return map[string]devices.Result{
			"pass": devices.Pass(), "fail": devices.Fail(errors.New(marker + "failure")), "shelve": devices.Fail(errors.New(marker + "old")),
			"filter": devices.Filter(marker + "filtered"), "delay": devices.Delay(time.Now().Add(time.Hour)),
			"outage": devices.Cancel(errors.New(marker + "outage")),
		}[m.Key]
	})
	s = newHoldingSite(t, partner)
	send := func(key string) {
		m := enginetest.Message("", key, `{"order_id":"A-1","card":"`+marker+`body"}`)
		m.SetMeta("card", devices.Text(marker+"meta"))
		id, _, err := s.q.Enqueue(t.Context(), m)
		ids = append(ids, id)
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, key := range []string{"shelve", "pass", "fail", "fail", "filter", "delay"} {
		send(key)
	}
	s.await(counts{Processed: 1, Errored: 2, Queued: 1, Filtered: 1, Delayed: 1})
	s.check(scenario{request: "POST " + apiStore + "/actions", status: 202,
		body: fmt.Sprintf(`{"action":"shelve","note":"%[1]snote","filter":{"state":"errored","q":"%[1]sbody","reason":"%[1]sold"}}`, marker)})
	s.awaitText(apiStore, `"shelved":1`)
	send("outage")
	s.awaitText(route.APIRoot+"/channels", marker+"outage")
	return s, ids
}

func TestNoResponseToAViewerContainsContent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: requests every route with many queries")
	}
	t.Parallel()
	s, messages := plantMarkers(t)
	traces := route.Map(messages, func(id string) string {
		return decode[struct {
			TraceID string `json:"trace_id"`
		}](t, s.check(scenario{request: "GET " + route.APIRoot + "/messages/" + id, status: 200})).TraceID
	})
	queries := []string{"", "job=1", "q=A-1", "q=" + traces[2], "field.order_id=A-1", "key=fail", "total=1", "device=partner",
		"state=queued", "state=delayed", "state=processed", "state=filtered", "state=errored", "state=shelved"}

	var toOperator strings.Builder
	for _, rt := range s.routes() {
		if rt.MinRole > auth.Viewer {
			continue
		}
		ids := []string{""}
		variants := queries
		if strings.Contains(rt.Pattern, "{id}") {
			ids = slices.Concat(messages, traces, []string{"1"})
			variants = queries[:2]
		}
		if rt.Method != http.MethodGet || rt.MinRole == auth.Anyone {
			variants = queries[:1]
		}
		for _, id := range ids {
			for _, query := range variants {
				request := rt.Method + " " + fillPattern(rt.Pattern, id) + "?" + query
				w := s.do(request, nil, s.as(auth.Viewer))
				answer := fmt.Sprint(w.Header(), w.Body)
				if at := strings.Index(answer, marker); at >= 0 || w.Code >= 500 {
					t.Errorf("%s answers a viewer with %d: %.300s", request, w.Code, answer[max(0, at-150):])
				}
				if query == "" {
					toOperator.WriteString(s.do(request, nil, s.as(auth.Operator)).Body.String())
				}
			}
		}
	}
	for _, part := range strings.Fields("body final meta name set log url status reply failure filtered outage note") {
		if !strings.Contains(toOperator.String(), marker+part) {
			t.Errorf("an operator does not see the marker of %q either, so its absence proves nothing", part)
		}
	}

	// What a filter picks would also reveal content.
	for _, path := range []string{store, apiStore + "/messages", apiStore + "/messages/count"} {
		for _, name := range []string{"q", "reason"} {
			s.check(scenario{request: "GET " + path + "?" + url.Values{name: {marker}}.Encode(), headers: s.as(auth.Viewer), status: 403})
		}
	}
	s.check(scenario{request: "GET " + route.APIRoot + "/search?q=" + marker + "meta", headers: s.as(auth.Viewer), status: 200,
		has: parts(`"messages":[]`)})
	s.check(scenario{request: "GET " + route.APIRoot + "/audit?limit=1000", status: 200, lacks: parts(marker+"body", marker+"old")})
}
