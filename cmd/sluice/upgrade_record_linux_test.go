//go:build record

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/migrations"
)

var (
	releaseName   = flag.String("release", "", "the folder in "+releasesDir+" to record into")
	releaseBinary = flag.String("release-binary", "", "the absolute path of the released binary")
)

// TestRecordRelease has a released binary fill a database, dumps that, and
// records what the same binary answers and sends on a copy of the dump.
func TestRecordRelease(t *testing.T) {
	skipIfShort(t)
	if *releaseName == "" || *releaseBinary == "" {
		t.Fatal("give -release and -release-binary")
	}
	record := &releaseRecord{dir: filepath.Join(releasesDir, *releaseName), Tokens: map[string]string{}}
	database := pgtest.URL(t)
	n := serveReleased(t, record, database)
	ids := n.fill()
	n.signal(syscall.SIGTERM)
	n.wantExit(0)
	filledAt := time.Now()
	wantFilled(t, database)
	writeDump(t, database, filepath.Join(record.dir, "dump.sql"))

	record.Migrations = releasedMigrations(t)
	requireNoError(t, connectTo(t, database).QueryRow(t.Context(), `SELECT max(id) FROM sluice.message`).Scan(&record.LastID))
	n = serveReleased(t, record, record.restore(t))
	n.awaitJobs()
	record.Opened = n.settledCounts()
	n.recordReads(ids, filledAt)
	n.recordDrain(ids)
	n.recordAccounts(ids)
	for queue, c := range n.queueCounts() {
		if c.Queued+c.Delayed > 0 {
			t.Fatalf("%s has not drained: %+v", queue, c)
		}
	}
	writeRecord(t, record)
}

func serveReleased(t *testing.T, record *releaseRecord, database string) *releaseNode {
	t.Helper()
	n := newReleaseNode(t, record)
	args := []string{"serve", "--listen=127.0.0.1:0", "--channels=" + record.dir + "/channels", "--database-url=" + database}
	n.process = startBinary(t, *releaseBinary, n.env, append(args, releaseFlags()...)...).awaitURL()
	return n
}

// wantFilled checks the parts of the dump that depend on timing or on the way a message was stored.
func wantFilled(t *testing.T, database string) {
	t.Helper()
	for _, rows := range []string{
		`sluice.piece`,
		`sluice.job WHERE finished_at IS NULL AND done > 0`,
		`sluice.pending WHERE delayed AND due_at < now() + interval '1 minute'`,
	} {
		if sqlText(t, database, `SELECT count(*)::text FROM `+rows) == "0" {
			t.Fatalf("the database has no row of %s", rows)
		}
	}
}

// writeDump writes SQL that every supported version of PostgreSQL can restore.
func writeDump(t *testing.T, database, file string) {
	t.Helper()
	command := postgresProgram(t, database, "pg_dump", "--schema=sluice", "--no-owner", "--no-privileges", "--no-toast-compression")
	// Bodies stay readable, and take half the space of hex.
	command.Env = append(os.Environ(), "PGOPTIONS=-c bytea_output=escape -c timezone=UTC")
	dump, err := command.Output()
	requireNoError(t, err)
	unportable := regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout.*|)\n`)
	requireNoError(t, os.WriteFile(file, unportable.ReplaceAll(dump, nil), 0o600))
}

// releasedMigrations returns the digests of the migration files that are embedded in the released binary.
func releasedMigrations(t *testing.T) map[string]string {
	t.Helper()
	binary, err := os.ReadFile(*releaseBinary)
	requireNoError(t, err)
	files, err := migrations.Files.ReadDir(".")
	requireNoError(t, err)
	digests := map[string]string{}
	for _, file := range files {
		if !bytes.Contains(binary, []byte(file.Name())) {
			continue
		}
		content, err := migrations.Files.ReadFile(file.Name())
		requireNoError(t, err)
		if !bytes.Contains(binary, content) {
			t.Fatalf("%s differs from the release's", file.Name())
		}
		digests[file.Name()] = fmt.Sprintf("%x", sha256.Sum256(content))
	}
	return digests
}

// settledCounts waits until the counts have stayed the same for a while, and returns them.
func (n *releaseNode) settledCounts() map[string]counts {
	before := n.queueCounts()
	for {
		time.Sleep(1500 * time.Millisecond)
		after := n.queueCounts()
		if maps.Equal(before, after) {
			return after
		}
		before = after
	}
}

// answered makes a call, and returns it with the status and the answer.
func (n *releaseNode) answered(call releaseCall) releaseCall {
	status, answer := n.sendWhenListening(call)
	call.Status = status
	if status < 300 {
		call.Answer = comparableAnswer(call.Request, answer)
		dropLiveValues(call.Answer)
	}
	return call
}

// dropLiveValues removes from decoded JSON what describes the running node or the present time, and not what is stored.
func dropLiveValues(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range []string{
			"waiting_reason", "blocked_by", "oldest_waiting_seconds", "owner", "trouble", "summary", "outcomes", "healthy", "fault",
			"version", "loaded_version", "finished_at", "next_cursor", "prev_cursor", "examined", "reached", "where",
		} {
			delete(value, key)
		}
		for _, inner := range value {
			dropLiveValues(inner)
		}
	case []any:
		for _, inner := range value {
			dropLiveValues(inner)
		}
	}
}

func (n *releaseNode) recordReads(ids map[string]string, filledAt time.Time) {
	read := func(call releaseCall) { n.record.Reads = append(n.record.Reads, n.answered(call)) }
	get := func(path string) { read(releaseCall{Request: "GET " + path}) }

	get("/api/v1/audit?limit=1000&before=" + filledAt.UTC().Format(time.RFC3339Nano))
	// Jobs that had ended before the dump are purged at an age that no flag sets.
	get("/api/v1/jobs/" + ids["job"])
	get("/api/v1/users")
	get("/api/v1/users/olga")
	get("/api/v1/channels/orders")
	get("/api/v1/channels/reminders")
	get(queueRoute("orders/store") + "/keys")
	get("/api/v1/search?q=order-1")
	get("/api/v1/search?q=delivery-order-5")
	for _, queue := range slices.Sorted(maps.Keys(n.record.Opened)) {
		get(queueRoute(queue))
	}
	for id := range n.record.LastID {
		message := "/api/v1/messages/" + strconv.FormatInt(id+1, 10)
		get(message)
		get(message + "/body")
		get(message + "/body?version=final")
	}

	for _, name := range slices.Sorted(maps.Keys(n.record.Tokens)) {
		for _, path := range []string{"/api/v1/channels", "/api/v1/messages/1/body", "/api/v1/users"} {
			call := n.answered(releaseCall{Request: "GET " + path, Token: name})
			call.Answer = nil
			n.record.Reads = append(n.record.Reads, call)
		}
	}
	for _, login := range [][2]string{{"ada", releaseUserPassword}, {"olga", releaseUserPassword}, {"olga", "wrong"}, {"dora", releaseUserPassword}} {
		read(releaseCall{Request: "POST /sign-in", Body: url.Values{"name": {login[0]}, "password": {login[1]}}.Encode()})
	}
}

// recordDrain ends one wait at a time.
func (n *releaseNode) recordDrain(ids map[string]string) {
	before := n.record.Opened
	step := func(purpose string, call releaseCall) {
		call = n.answered(call)
		if call.Status >= 300 {
			n.t.Fatalf("%s: %s gave %d", purpose, call.Request, call.Status)
		}
		// Other answers have new ids and times.
		if call.IdempotencyKey == "" && call.File == "" {
			call.Answer = nil
		}
		after := n.settledCounts()
		changed := maps.Clone(after)
		maps.DeleteFunc(changed, func(queue string, c counts) bool { return c == before[queue] })
		before = after
		n.record.Drain = append(n.record.Drain, releaseStep{Purpose: purpose, releaseCall: call, Sent: n.partner.take(), Counts: changed})
	}
	post := func(purpose, path, body string) { step(purpose, releaseCall{Request: "POST " + path, Body: body}) }
	orders := queueRoute("orders/store")

	post("resume the source", "/api/v1/channels/orders/source/resume", "")
	step("drop a redelivered webhook", releaseCall{Request: "POST /hook", Body: "{}", IdempotencyKey: "delivery-order-1"})
	step("drop a repeated API request", releaseCall{Request: "POST " + queueRoute("archive/store") + "/messages", Body: "again", IdempotencyKey: "large"})
	post("filter a known dedup key", "/hook", orderBody("ann", "order-1", ""))
	post("queue a new message behind a held error", "/hook", orderBody("bob", "order-20", ""))
	post("queue a new message of a paused key", "/hook", orderBody("cat", "order-21", ""))
	post("queue a new message behind a retry", "/hook", orderBody("dan", "order-22", ""))
	post("deliver an old key while others wait", "/hook", orderBody("ann", "order-23", ""))
	post("deliver a new key while others wait", "/hook", orderBody("ivy", "order-24", ""))
	post("requeue the held error", orders+"/actions", requeueBody(ids["held"]))
	post("resume the paused key", orders+"/keys/resume", `{"key": "cat"}`)
	post("end the wait for a retry", "/api/v1/messages/"+ids["retrying"]+"/retry", "{}")
	post("end the delay", "/api/v1/messages/"+ids["delayed"]+"/retry", "{}")
	post("resume the key of the requeued message", orders+"/keys/resume", `{"key": "gus"}`)
	post("requeue the shelved message", orders+"/actions", requeueBody(ids["shelved"]))
	post("start the stopped channel", "/api/v1/channels/reminders/start", "")
	post("queue a new message in a paused queue", queueRoute("archive/store")+"/messages?key=files", "after the upgrade")
	for _, queue := range []string{"archive/store", "parcels/store", "parcels/items", "refunds/store", "billing/signed", "billing/encoded"} {
		post("resume "+queue, queueRoute(queue)+"/resume", "")
	}
	post("requeue the error that has a secret", queueRoute("billing/store")+"/actions", requeueBody(ids["unbilled"]))
	step("drop a repeated import", releaseCall{Request: "POST " + queueRoute("imports/store") + "/import", File: "export.jsonl"})
	step("import the export anew", releaseCall{Request: "POST " + queueRoute("imports/store") + "/import?run=anew", File: "export.jsonl"})
}

func (n *releaseNode) recordAccounts(ids map[string]string) {
	accounts := queueRoute("accounts/store")
	n.must("POST "+accounts+"/resume", "")
	n.must("POST "+accounts+"/actions", requeueBody(ids["held account"]))
	n.resumePausedKeys("accounts/store")
	n.settledCounts()
	n.record.Accounts = n.partner.take()
}

// writeRecord writes JSON with one line for each element of a list, which keeps the file small and easy to search.
func writeRecord(t *testing.T, record *releaseRecord) {
	t.Helper()
	encoded, err := json.Marshal(record)
	requireNoError(t, err)
	var parts map[string]json.RawMessage
	requireNoError(t, json.Unmarshal(encoded, &parts))
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		value := string(parts[name])
		if strings.HasPrefix(value, "[") {
			var elements []json.RawMessage
			requireNoError(t, json.Unmarshal(parts[name], &elements))
			var lines []string
			for _, element := range elements {
				lines = append(lines, string(element))
			}
			value = "[\n" + strings.Join(lines, ",\n") + "\n]"
		}
		entries = append(entries, fmt.Sprintf("%q: %s", name, value))
	}
	text := "{\n" + strings.Join(entries, ",\n") + "\n}\n"
	requireNoError(t, os.WriteFile(filepath.Join(record.dir, "record.json"), []byte(text), 0o600))
}
