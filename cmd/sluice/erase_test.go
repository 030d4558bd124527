package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// servePeople starts a server that has a processed and a waiting message of ann, and one of bob.
func servePeople(t *testing.T) *process {
	t.Helper()
	p := serve(t, `
name: orders
devices:
  - {name: store, type: queue, fields: {email: .email}}
`, "--database-url", pgtest.URL(t))
	post := func(path, body string) {
		t.Helper()
		if status := p.call("POST", "/api/v1/channels/orders/queues/store"+path, body, nil); status >= http.StatusMultipleChoices {
			t.Fatalf("%s gives %d", path, status)
		}
	}
	post("/messages", `{"email":"ann@example.com"}`)
	post("/messages", `{"email":"bob@example.com"}`)
	p.await(counts{Processed: 2})
	post("/pause", `{"reason":"ann@example.com has asked"}`)
	post("/messages", `{"email":"ann@example.com"}`)
	return p
}

func TestTheEraseCommand(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := servePeople(t)
	run := func(line, stdin string, code int, pattern string) {
		t.Helper()
		messages(t, p.url, t.TempDir(), "erase "+line, stdin, code, pattern)
	}
	run("mail ann@example.com", "", 1, "the declared fields are email")
	run("email ann@example.com --dry-run", "", 0, `would remove 1 message.*orders/store +queued +0 +0 +1.*would be incomplete`)
	run("email ann@example.com", "n\n", 1, `would remove 1 message.*Erase this person\?.*nothing was erased`)
	run("email -", "ann@example.com\n", 1, "needs --yes")
	run("email - --yes", "ann@example.com\nbob@example.com\n", 1, "several lines")
	p.await(counts{Processed: 2, Queued: 1})
	run("email ann@example.com", "y\n", 1, `Erasure 1, started by admin.*is incomplete.*paused queues: 1.*left 1 waiting message`)
	run("email - --waiting --yes --json", "\uFEFFAnn@Example.com\r\n", 0, `\{\s+"id": "2",\s+"state": "done".*"removed": 1`)
	p.await(counts{Processed: 1})
	if _, afterPause, _ := strings.Cut(p.stderr.String(), "has asked"); strings.Contains(afterPause, "ann@") {
		t.Errorf("the server's log has the value:\n%s", afterPause)
	}
}
