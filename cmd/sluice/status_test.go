package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestTheCommandLineShowsAFailingPartnerAndErrorsItsMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	t.Cleanup(partner.Close)
	p := serve(t, `
name: orders
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: "`+partner.URL+`", retry: {attempts: 9, initial: 1h, max: 1h}}
`, "--database-url", pgtest.URL(t))
	run := func(line string, code int, pattern string) {
		t.Helper()
		callServer(t, p.url, t.TempDir(), line, "", code, pattern)
	}
	var sent struct{ ID string }
	p.call(http.MethodPost, store+"/messages", "{}", &sent)
	awaitAttempt := func(n int) {
		enginetest.Eventually(t, func() error {
			var queue struct {
				Reason string `json:"waiting_reason"`
			}
			p.call(http.MethodGet, store, "", &queue)
			if !strings.Contains(queue.Reason, fmt.Sprintf("after attempt %d ", n)) {
				return fmt.Errorf("the queue says %q", queue.Reason)
			}
			return nil
		})
	}

	awaitAttempt(1)
	run("status", 0, `^orders: unhealthy\n  store: 1 queued, 0 errored\n    Message \d+ is retrying.*failing since.*may be at fault.*\n  erp: unhealthy since .*500`)
	run("status orders --json", 0, `"situation": "using_attempts"`)
	run("status none", 1, `no channel "none"`)
	run("messages retry "+sent.ID, 0, "is due now|request is stored")
	awaitAttempt(2)
	run("messages error "+sent.ID+" --note hopeless", 0, "is errored|request is stored")
	p.await(counts{Errored: 1})
	run("status orders", 0, `^orders: running\n  store: 0 queued, 1 errored\n$`)
	run("messages retry "+sent.ID, 1, "requeue it instead")
}
