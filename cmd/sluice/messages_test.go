package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// messages is callServer for sluice messages.
func messages(t *testing.T, url, dir, line, stdin string, code int, pattern string) {
	t.Helper()
	callServer(t, url, dir, "messages "+line, stdin, code, pattern)
}

// callServer runs a command in dir, and checks its exit code and that its output matches a pattern.
func callServer(t *testing.T, url, dir, line, stdin string, code int, pattern string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Getenv(binaryVariable), strings.Fields(line)...)
	cmd.Env = []string{"SLUICE_URL=" + url, "SLUICE_TOKEN=" + token, "SLUICE_ADMIN_TOKEN=another", "GORACE=atexit_sleep_ms=0"}
	cmd.Dir = dir
	cmd.Stdin = strings.NewReader(stdin)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || !regexp.MustCompile("(?s)"+pattern).Match(out) || strings.ContainsAny(string(out), "\x1b") {
		t.Errorf("%s exits with %d and writes\n%s\nwant %d and %s", line, got, out, code, pattern)
	}
}

func TestMessagesCommands(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := serve(t, `
name: orders
devices:
  - {name: store, type: queue, fields: {n: .n}}
  - {name: check, type: filter, keep: .n > 3, reason: too small, as: errored}
`, "--database-url", pgtest.URL(t))
	dir := t.TempDir()
	run := func(line, stdin string, code int, pattern string) {
		t.Helper()
		messages(t, p.url, dir, line, stdin, code, pattern)
	}
	var file string
	for n := 1; n <= 4; n++ {
		file += fmt.Sprintf(`{"key":"k\u001b[2J","body":"{\"n\":%d}"}`+"\n", n)
	}
	run("import orders/store -", file, 0, "4 stored, 0 duplicate")
	p.await(counts{Errored: 3, Processed: 1})

	run("search 4", "", 0, `ID +QUEUE.*orders/store +processed .* k\\x1b\[2J +n=4`)
	run("search absent", "", 0, "No message has")
	run("search #4", "", 0, `^No message has that .*Only Sluice's own message number matches for:\nID .*n=4`)
	run("search 4 --json", "", 0, `"matched": "field"`)
	run("search --queue orders/store --state errored --since 1h --oldest --limit 2", "", 0, `n=1 +check: too small.*n=2 .*Raise --limit`)
	run("search --queue orders/store --field n=3 --json", "", 0, `^\{\s+"messages": \[.*"n": "3"`)
	run("errors orders/store", "", 0, `^COUNT .*\n3 .* 3 +check +too small\n$`)
	run("errors orders/store --json", "", 0, `"count": 3`)
	run("search 4 --state errored", "", 1, "name it with --queue")
	run("search --queue orders", "", 2, "CHANNEL/QUEUE")

	run("export orders/store --reason small -o errors.jsonl", "", 0, "Exported 3 messages")
	run("export orders/store --body :4", "", 0, `"body":"\{\\"n\\":4\}".*Exported 1 message\.`)
	run("export orders/store -o list.CSV", "", 0, "Exported 4 messages")
	run("export orders/store --id=", "", 1, "not a message's id")
	run("export orders/none -o none.jsonl", "", 1, `no queue "none"`)
	run("import orders/store list.CSV", "", 1, "line 1: this looks like CSV")
	run("import orders/store none.jsonl", "", 1, "no such file")

	run("requeue orders/store --since 1h --field n=2 --dry-run", "", 0, "has 1 message to requeue")
	run("requeue orders/store --until 1h", "", 0, "has 0 messages to requeue")
	run("requeue orders/store --key= --yes", "", 1, "a filter is empty")
	run("requeue orders/store --id= --yes", "", 1, "not a message's id")
	run("requeue orders/store", "", 1, `Requeue 3 messages in orders/store\?.*nothing was requeued`)
	run("requeue orders/store --per-second 50 --from top", "y\n", 0, "Job 1 is done: 3 requeued")
	p.await(counts{Errored: 3, Processed: 1})
	run("requeue orders/store --limit 1 --yes --json", "", 0, `Requeuing 1 message.*"done": 1`)

	run("import orders/store errors.jsonl --json", "", 0, `"stored": 3`)
	run("import orders/store errors.jsonl", "", 0, "0 stored, 3 duplicate")
	run("import orders/store errors.jsonl --anew", "", 0, "3 stored")
	p.await(counts{Errored: 9, Processed: 1})
}

func TestAnExportThatIsCutShortLeavesTheOldFile(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	cert := certtest.New(t)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"sluice_export":1}`+"\n"+`{"body":"a"}`+"\n")
	}))
	proxy.TLS = cert.Config
	proxy.StartTLS()
	defer proxy.Close()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "all.jsonl"), []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	messages(t, proxy.URL, dir, "export orders/store -o all.jsonl", "", 1, "--ca-file")
	messages(t, proxy.URL, dir, "export orders/store -o all.jsonl --ca-file "+cert.File, "", 1, "was interrupted.*closing line is missing")
	left, _ := os.ReadDir(dir)
	if content, err := os.ReadFile(filepath.Join(dir, "all.jsonl")); string(content) != "old" || len(left) != 1 {
		t.Errorf("the file holds %q (%v), in a folder of %v", content, err, left)
	}
}
