package web

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// lockTable keeps a table locked until unlock. awaitBlocked returns when n connections wait for it.
func lockTable(t *testing.T, databaseURL, table, mode string) (awaitBlocked func(n int), unlock func()) {
	conn, err := pgx.Connect(t.Context(), databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	unlock = func() { _ = conn.Close(context.Background()) }
	t.Cleanup(unlock)
	if _, err := conn.Exec(t.Context(), "BEGIN; LOCK sluice."+table+" IN "+mode+" MODE"); err != nil {
		t.Fatal(err)
	}
	return func(n int) {
		enginetest.Eventually(t, func() error {
			var blocked int
			err := conn.QueryRow(t.Context(), `SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = $1::text::regclass
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, "sluice."+table).Scan(&blocked)
			if err == nil && blocked < n {
				err = fmt.Errorf("%d connections wait, want %d", blocked, n)
			}
			return err
		})
	}, unlock
}

func TestTheConsoleAnswersWhileIntakeIsSaturated(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for intake time-outs")
	}
	t.Parallel()
	address := pgtest.URL(t)
	narrow, _ := url.Parse(address)
	query := narrow.Query()
	query.Set("pool_max_conns", "1")
	narrow.RawQuery = query.Encode()
	tap := enginetest.NewTap()
	node := enginetest.Start(t, enginetest.Setup{
		URL: narrow.String(), Channels: []string{"name: orders\ndevices:\n- {name: in, type: tap}\n- {name: store, type: queue}\n"},
		Kinds:   []devices.Kind{tap.Kind()},
		Options: engine.Options{MemoryBudget: devices.MB, Log: slog.New(slog.DiscardHandler)},
	})
	s := &site{t: t, node: node, q: node.MustQueue(t, "orders", "store"), Server: New(node.Node, Options{Token: testToken, Connections: 4})}
	id := s.enqueue("", "first")
	s.await(counts{Processed: 1})
	admin := s.as(auth.Administrator)
	const enqueue = "POST " + apiStore + "/messages"

	// Intake's memory is used up, and a message blocks the only working connection.
	reservation, err := s.q.Room(t.Context(), devices.MB)
	if err != nil {
		t.Fatal(err)
	}
	awaitBlocked, unlock := lockTable(t, address, "message", "EXCLUSIVE")
	var callers sync.WaitGroup
	defer callers.Wait()
	defer unlock()
	callers.Go(func() { tap.Emit(t.Context(), enginetest.Message("", "", "second")) })
	awaitBlocked(1)

	signedIn := session(t, s.do("POST /sign-in", strings.NewReader("token="+testToken), nil))
	for _, rt := range s.routes() {
		if rt.Method != http.MethodGet || strings.Contains(rt.Pattern, "{code}") || strings.Contains(rt.Pattern, "pprof") {
			continue
		}
		who := signedIn
		if strings.HasPrefix(rt.Pattern, route.APIRoot) {
			who = admin
		}
		if w := s.do("GET "+fillPattern(rt.Pattern, id), nil, who); w.Code >= 500 {
			t.Errorf("%s gives %d: %.300s", rt.Pattern, w.Code, w.Body)
		}
	}
	for _, action := range []string{apiStore + "/pause", apiStore + "/resume", route.APIRoot + "/channels/orders/stop",
		route.APIRoot + "/channels/orders/start"} {
		s.check(scenario{request: "POST " + action, status: http.StatusOK})
	}

	unlock()
	retryAfter := headers{"Retry-After": route.RetryAfterSeconds}
	s.check(scenario{request: enqueue, body: strings.Repeat("x", 1<<20), status: http.StatusServiceUnavailable, has: parts("memory budget"),
		wantHeaders: retryAfter})
	reservation.Release()

	var uploads []io.Closer
	for range 2 {
		body, upload := io.Pipe()
		callers.Go(func() { defer body.Close(); s.do(enqueue, body, admin) })
		_, _ = upload.Write([]byte("slow")) // the counts show a failure
		uploads = append(uploads, upload)
	}
	s.check(scenario{request: enqueue, body: "third", status: http.StatusServiceUnavailable, has: parts("too many"), wantHeaders: retryAfter})
	s.check(scenario{request: "GET /", status: http.StatusOK})
	for _, upload := range uploads {
		_ = upload.Close()
	}
	s.await(counts{Processed: 4})
}

func TestReadinessDoesNotWaitForTheConsole(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	awaitBlocked, unlock := lockTable(t, s.node.Setup.URL, "account", "ACCESS EXCLUSIVE")
	var readers sync.WaitGroup
	defer readers.Wait()
	defer unlock()
	for range 6 {
		readers.Go(func() { s.check(scenario{request: "GET " + route.APIRoot + "/users", status: http.StatusOK}) })
	}
	awaitBlocked(4)
	s.check(scenario{request: "GET /readyz", status: http.StatusOK})
}
