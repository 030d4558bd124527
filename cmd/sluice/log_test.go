package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestTheLogIsFoldedJSONWithoutBodiesOrSecrets(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const body, secret, failures = "zqzqbody", "zqzqsecret", 15
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(r.URL.Path[1:])
		http.Error(w, string(sent)+r.Header.Get("X-Key"), status)
	}))
	defer partner.Close()
	channels := writeChannel(t, `
name: orders
devices:
- {name: store, type: queue, mode: synchronous}
- {name: note, type: log, level: warn, server: true, message: "authored {{ .status }}"}
- {name: erp, type: http-send, url: "`+partner.URL+`/{{ .status }}", headers: {X-Key: "${secret:KEY}"}}
`)
	p := start(t, []string{"KEY=" + secret}, "serve", "--listen", "127.0.0.1:0", "--channels", channels, "--database-url", pgtest.URL(t),
		"--log-format", "json", "--log-level", "warn").awaitURL()
	for range failures {
		p.call(http.MethodPost, store+"/messages", `{"status":422,"card":"`+body+`"}`, nil)
	}
	p.call(http.MethodPost, store+"/messages", `{"status":503,"card":"`+body+`"}`, nil)

	var events json.RawMessage
	enginetest.Eventually(t, func() error {
		p.call(http.MethodGet, "/api/v1/events", "", &events)
		if !strings.Contains(string(events), "device.unhealthy") {
			return fmt.Errorf("the events are %s", events)
		}
		return nil
	})
	for part, want := range map[string]bool{body: true, "[redacted]": true, "node.started": true, "a log device wrote": true, secret: false, "authored": false} {
		if strings.Contains(string(events), part) != want {
			t.Errorf("%q is in the events: %t, want %t:\n%s", part, !want, want, events)
		}
	}

	p.signal(syscall.SIGTERM)
	p.wantExit(0)
	log := p.stderr.String()
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the line %q is not JSON", line)
		}
	}
	for part, want := range map[string]int{"zqzq": 0, `"INFO"`: 0, "authored 422": failures, "message.returned": 11, `"repeats":5`: 1, "device.unhealthy": 1} {
		if got := strings.Count(log, part); got != want {
			t.Errorf("%q is in the log %d times, want %d", part, got, want)
		}
	}
}
