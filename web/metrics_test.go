package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// awaitSeries scrapes until each line is there, with the prefix sluice_ and with Q for the labels of orders/store.
func (s *site) awaitSeries(as headers, lines ...string) (text string) {
	s.t.Helper()
	enginetest.Eventually(s.t, func() error {
		text = s.do("GET /metrics", nil, as).Body.String()
		for _, line := range lines {
			line = "\nsluice_" + strings.Replace(line, "Q", `channel="orders",queue="store"`, 1) + "\n"
			if !strings.Contains(text, line) {
				return fmt.Errorf("%q is missing from\n%s", line, text)
			}
		}
		return nil
	})
	return text
}

func TestMetricsReportActivityAndStoredMessages(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, strings.Replace(ordersChannel, "type: queue,", "type: queue, retention: {processed: 1ms},", 1))
	s.seed()
	for range 3 {
		s.tap.Emit(t.Context(), enginetest.Message("same", "", "outage"))
	}
	s.awaitSeries(s.as(auth.Viewer), `queue_paused{Q} 0`, `device_healthy{channel="orders",device="partner"} 0`)
	s.check(scenario{request: "POST " + apiStore + "/pause", body: "{}", status: 200})
	if _, err := s.node.Maintenance.Maintain(t.Context()); err != nil {
		t.Fatal(err)
	}
	text := s.awaitSeries(s.as(auth.Viewer),
		`memory_waiting{part="lanes"} 0`, `memory_limit_bytes{part="ahead"} 3.3554432e+07`,
		`database_up 1`, `database_connections_max{pool="work"} 16`, `queue_owned{Q} 1`, `queue_paused{Q} 1`,
		`queue_received_total{Q} 5`, `queue_duplicates_total{Q} 2`, `queue_purged_total{Q} 1`,
		`queue_settled_total{channel="orders",outcome="processed",queue="store"} 1`,
		`queue_settled_total{channel="orders",outcome="errored",queue="store"} 1`,
		`queue_messages{Q,state="queued"} 1`, `queue_messages{Q,state="delayed"} 1`, `queue_messages{Q,state="processed"} 0`, `queue_waiting_bytes{Q} 11`,
		`device_healthy{channel="orders",device="shape"} 1`, `device_results_total{channel="orders",device="in",outcome="pass"} 1`,
		`device_results_total{channel="orders",device="partner",outcome="filter"} 1`,
		`device_call_duration_seconds_bucket{channel="orders",device="shape",le="65.536"} 5`,
		`device_call_duration_seconds_count{channel="orders",device="shape"} 5`)
	for _, part := range []string{"\ngo_goroutines ", "\nprocess_resident_memory_bytes ", `node="node-1"`,
		"\nsluice_queue_last_maintenance_timestamp_seconds{"} {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing", part)
		}
	}
	var oldest float64
	_, rest, _ := strings.Cut(text, `sluice_queue_oldest_waiting_seconds{channel="orders",queue="store"}`)
	if _, err := fmt.Sscan(rest, &oldest); err != nil || oldest <= 0 || oldest > time.Hour.Seconds() {
		t.Errorf("the oldest has waited %v s (%v)", oldest, err)
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the linter finds %v (%v)", problems, err)
	}
}

func TestMetricsAnswerAKnownScraperWhileTheDatabaseIsSilent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for database time-outs")
	}
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	s := &site{t: t, node: enginetest.Start(t, enginetest.Setup{
		URL: proxy.URL, Channels: []string{"name: orders\ndevices:\n- {name: store, type: queue}\n"},
		Options: engine.Options{Log: slog.New(slog.DiscardHandler)},
	})}
	s.Server = New(s.node.Node, Options{Token: testToken})
	scraper := s.as(auth.Viewer)
	removed := s.as(auth.Operator)
	s.awaitSeries(scraper, "database_up 1")
	s.awaitSeries(removed, "database_up 1")
	users := decode[struct{ Users []struct{ Name, Role string } }](t, s.check(scenario{request: "GET " + route.APIRoot + "/users", status: 200})).Users
	for _, user := range users {
		if user.Role == auth.Operator.String() {
			s.check(scenario{request: "POST " + route.APIRoot + "/users/" + user.Name + "/remove", body: "{}", status: 200})
		}
	}
	s.check(scenario{request: "GET /metrics", headers: removed, status: 401})
	if token := strings.TrimPrefix(removed["Authorization"], "Bearer "); s.scrapers.Has(auth.Digest(token)) {
		t.Error("a token that was refused would work in an outage")
	}

	proxy.Silence()
	if text := s.awaitSeries(scraper, "database_up 0", "queue_received_total{Q} 0"); strings.Contains(text, "sluice_queue_messages") {
		t.Error("there are depths that the database did not give")
	}
}

func TestProfilesAreBoundedAndAudited(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: records profiles for seconds")
	}
	t.Parallel()
	s := newSite(t)
	const get, gzip = "GET " + profilesPath, "\x1f\x8b"
	s.checkAll([]scenario{
		{request: get, status: 200, has: parts("goroutine", "heap")},
		{request: get + "heap", status: 200, has: parts(gzip)},
		{request: get + "goroutine?debug=2", status: 200, has: parts("engine.(*Engine).Run")},
		{request: get + "profile?seconds=1", status: 200, has: parts(gzip)},
		{request: get + "profile?seconds=61", status: 400, has: parts("from 1 to 60")},
		{request: get + "trace?seconds=0", status: 400},
		{request: get + "heap?seconds=5", status: 400, has: parts("is a snapshot")},
		{request: get + "heap?debug=9", status: 400},
		{request: get + "cmdline", status: 404},
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("/debug/pprof/profile", "for 1 s", "/debug/pprof/heap")},
	})
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, profilesPath+"cmdline", nil)); pattern != "" {
		t.Errorf("the default mux has %s", pattern)
	}
}
