package main

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// wantOutput runs a command to its end, and checks its exit code and what it wrote.
func wantOutput(t *testing.T, code int, pattern string, args ...string) []string {
	t.Helper()
	p := start(t, nil, args...)
	p.wantExit(code)
	said := p.stdout.String() + p.stderr.String()
	match := regexp.MustCompile(pattern).FindStringSubmatch(said)
	if match == nil {
		t.Fatalf("sluice %s said %q, want %s", args[0], said, pattern)
	}
	return match
}

func sqlText(t *testing.T, url, statement string) (text string) {
	t.Helper()
	conn := connectTo(t, url)
	defer conn.Close(t.Context())
	requireNoError(t, conn.QueryRow(t.Context(), statement).Scan(&text))
	return text
}

func TestMigrateSaysWhatItDoesAndACheckChangesNothing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	url := pgtest.URL(t)
	known := wantOutput(t, 1, `at version 0, and this Sluice needs (\d+)`, "migrate", "--check", "--database-url", url)[1]
	if n := sqlText(t, url, `SELECT count(*)::text FROM pg_namespace WHERE nspname = 'sluice'`); n != "0" {
		t.Fatal("the check made the schema")
	}
	wantOutput(t, 0, `from version 0 to `+known, "migrate", "--database-url", url)
	wantOutput(t, 0, `up to date, at version `+known, "migrate", "--database-url", url)
	wantOutput(t, 0, `up to date, at version `+known, "migrate", "--check", "--database-url", url)
}

func TestADatabaseFromANewerSluiceIsRefusedUntouched(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	url := pgtest.URL(t)
	wantOutput(t, 0, `Migrated`, "migrate", "--database-url", url)
	sqlText(t, url, `INSERT INTO sluice.migration (version_id, is_applied) VALUES (9999, true) RETURNING ''`)
	// Any write would now fail with another error.
	readOnly := url + "&default_transaction_read_only=on&target_session_attrs=read-only"
	for _, command := range [][]string{
		{"migrate"}, {"migrate", "--check"}, {"user", "add", "ops", "--no-password"},
		{"serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, bareChannel)},
	} {
		wantOutput(t, 1, `a newer Sluice has brought it to version 9999, and this one knows only \d+; upgrade Sluice`, append(command, "--database-url", readOnly)...)
	}
}

func TestHealthFollowsTheServer(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := serve(t, bareChannel, "--database-url", pgtest.URL(t))
	p.await(counts{})
	wantOutput(t, 0, `^ready\n$`, "health", "--url", p.url+"/")

	unready := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer unready.Close()
	wantOutput(t, 1, `is not ready: it answers 503`, "health", "--url", unready.URL)
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	wantOutput(t, 1, `does not answer`, "health", "--url", broken.URL)
	wantOutput(t, 1, `give --url as`, "health", "--url", strings.TrimPrefix(p.url, "http://"))
}

func TestVersionNamesTheBuildAndThePlatform(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	wantOutput(t, 0, `^sluice (v\d\S+|devel) \(go.+, \w+/\w+\)\n$`, "version")
}

func TestTheComposeChannelRelaysPaidOrders(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	sqs := sqstest.StartLocal(t)
	orders := sqs.NamedQueue(t, "orders", nil)
	shipments := sqs.NamedQueue(t, "shipments", nil)
	sqs.Send(t, orders, "", `{"order_id": "A-1", "status": "paid"}`, `{"order_id": "A-2", "status": "open"}`)
	p := start(t, []string{"SQS_ENDPOINT=" + sqs.URL, "SLUICE_CHANNELS=../../deploy/compose/channels", "SLUICE_DATABASE_URL=" + pgtest.URL(t)},
		"serve", "--listen", "127.0.0.1:0").awaitURL()
	p.await(counts{Processed: 1, Filtered: 1})
	if n := sqs.Depth(t, shipments); n != 1 {
		t.Fatalf("shipments has %d messages, want 1", n)
	}
}
