package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/route"
)

// The partner is in the second stage, so a test has to follow the hand-over.
const savedChannel = `
name: orders
devices:
- {name: store, type: queue}
- {name: wanted, type: filter, keep: '$key != "skip" and $meta.count == 3', reason: not wanted}
- {name: hold, type: delay, for: 1h, when: '$key == "later"'}
- {name: outbox, type: queue}
- name: erp
  type: http-send
  url: PARTNER/{{ $key }}
  headers: {X-Token: "${secret:SECRET}"}
  retry: {attempts: 2, initial: 1ms}
`

func TestASavedCasePassesAgainstItsChannel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	var failedOnce atomic.Bool
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/refuse" {
			http.Error(w, "no such customer, says "+r.Header.Get("X-Token"), http.StatusUnprocessableEntity)
		} else if r.URL.Path == "/stumble" && !failedOnce.Swap(true) {
			http.Error(w, "oops", http.StatusInternalServerError)
		}
	}))
	defer partner.Close()
	s := newSiteWith(t, strings.Replace(savedChannel, "PARTNER", partner.URL, 1))

	for _, c := range []struct {
		key, body string
		has       []string
	}{
		{key: "pass", body: `{"z":12345678901234567890.10,"a":"${HOME}"}`,
			has: parts("queue: store", "json:", "key: pass", "count: 3", "status: 200", "outcome: processed")},
		{key: "skip", body: "a: b\r\n\t# text ", has: parts("body:", "outcome: filtered", "reason: not wanted")},
		{key: "refuse", body: "\xff\x00",
			has: parts("stands for a secret", "base64: /wA=", "status: 422", "outcome: errored", "422 Unprocessable Entity: no such")},
		{key: "stumble", body: "", has: parts("status: 500", "status: 200", "outcome: processed")},
		{key: "large", body: strings.Repeat("x", int(devices.MB)), has: parts("too large for a test file", "file: message-", "status: 200")},
		{key: "later", body: "{}", has: parts("is still delayed")},
	} {
		m := enginetest.Message("", c.key, c.body)
		m.SetMeta("count", devices.Number("3"))
		id, _, err := s.q.Enqueue(t.Context(), m)
		if err != nil {
			t.Fatal(err)
		}
		path := "/messages/" + id + "/test.yaml"
		enginetest.Eventually(t, func() error {
			saved, err := s.node.TestCase(t.Context(), id)
			if err == nil && strings.Contains(string(saved.Text), "still queued") {
				return errors.New("the message is still queued")
			}
			return err
		})
		saved := s.check(scenario{request: "GET " + path, status: 200, has: c.has, lacks: parts("hunter2"),
			wantHeaders: headers{"Content-Disposition": "attachment; filename=orders-" + id + ".test.yaml"}}).Body.String()
		s.check(scenario{request: "GET /messages/" + id + "/test", status: 200, has: c.has, lacks: parts("hunter2")})

		name, _, _ := s.node.ChannelFile("orders")
		dir := t.TempDir()
		files := map[string]string{
			filepath.Base(name): strings.Replace(savedChannel, "PARTNER", "http://erp.example", 1), "saved.test.yaml": saved,
			fmt.Sprintf("message-%s-received", id): c.body,
		}
		for name, text := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		runner := cases.Runner{Loader: config.Loader{Kinds: builtin.Kinds()}}
		report := runner.Run(t.Context(), filepath.Join(dir, "saved.test.yaml"))
		if report.Findings != nil || len(report.Results) != 1 || report.Results[0].Failures != nil {
			t.Errorf("the case %s does not pass: %+v\n%.2000s", c.key, report, saved)
		}
	}
}

func TestASavedCaseSaysWhatItLacks(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	s := newSiteWith(t, `
name: orders
description: ${SECRET} and $${LITERAL} and ${OTHER:-default}
devices:
- {name: store, type: queue, delete_body_on: [filtered]}
- {name: partner, type: partner}
`)
	kept := s.enqueue("", "{}")
	erased := s.enqueue("", "skip")
	s.await(counts{Processed: 1, Filtered: 1})
	s.checkAll([]scenario{
		{request: "GET " + route.APIRoot + "/messages/" + kept + "/test.yaml", status: 200, has: parts("uses SECRET. Give"), lacks: parts("hunter2")},
		{request: "GET " + route.APIRoot + "/messages/" + erased + "/test.yaml", status: 410, has: parts("was erased")},
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("download a test case")},
	})
}
