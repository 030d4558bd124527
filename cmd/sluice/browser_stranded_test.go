//go:build browser

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserShowsAlertsARefusedReloadAndStrandedMessages(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const orders = `
name: orders
devices:
  - {name: store, type: queue, alerts: [{when: open_errors}]}
  - {name: paid-only, type: filter, keep: "false", as: errored}
`
	folder := writeChannel(t, orders)
	b := attach(t, start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", folder, "--database-url", pgtest.URL(t), "--node", "east").awaitURL())
	rewrite := func(old, now string) {
		if err := os.WriteFile(filepath.Join(folder, "orders.yaml"), []byte(strings.Replace(orders, old, now, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b.useAdminToken()
	b.open("/channels/orders/queues/store/send")
	b.press("Send the message")
	b.see("#send", "The body is empty")
	b.picture("send-empty")
	b.fill("#body", "x")
	b.press("Send the message")
	b.see(".heading", "errored")

	b.open("/nodes/reload")
	rewrite("keep:", "kepe:")
	b.press("Reload east")
	b.see("h1", "east cannot reload")
	b.open("/")
	b.see("#alerts", `(?s)Reload refused.*Alert\s+orders/store`)
	b.picture("overview-alerts")

	rewrite("name: store", "name: inbox")
	b.open("/nodes/reload")
	b.press("Accept this risk")
	b.press("Reload east")
	b.see("h1", "east has reloaded")
	b.picture("reload-done")
	b.open("/stranded")
	b.see("#stranded", `orders/store[\s\S]*queue gone`)
	b.picture("stranded")
}

func TestBrowserConfirmsAnEditAndContinuesPastARemovedDevice(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const (
		head = "name: orders\ndevices:\n  - {name: store, type: queue}\n"
		paid = "  - {name: paid-only, type: filter, keep: 'false', as: errored}\n"
		tag  = "  - {name: tag, type: transform, jq: '.'}\n"
	)
	folder := writeChannel(t, head+paid)
	b := attach(t, start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", folder, "--database-url", pgtest.URL(t), "--node", "east").awaitURL())
	rewrite := func(text string) {
		if err := os.WriteFile(filepath.Join(folder, "orders.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b.useAdminToken()
	b.open("/channels/orders/queues/store/send")
	b.fill("#body", "x")
	b.press("Send the message")
	b.see(".heading", "errored")

	b.open("/nodes/reload")
	renamed := strings.Replace(head, "name: store", "name: inbox, renamed_from: store", 1)
	rewrite(renamed + tag + paid)
	b.press("Reload east")
	b.see("#reload", `(?s)This is a new preview.*orders/store to orders/inbox.*would skip "tag".*Accept this risk`)
	b.picture("reload-risk")

	rewrite(renamed)
	b.open("/nodes/reload")
	b.press("Reload east")
	b.see("h1", "east has reloaded")
	b.open("/messages/1")
	b.see("#actions", "Continue at the next device")
	b.picture("message-device-gone")
	b.open("/stranded")
	b.picture("stranded-device")
	b.press("Continue…")
	b.picture("confirm-continue")
	b.press("Requeue 1 message")
	b.see("main", "from the next device")
	b.open("/messages/1")
	b.see(".heading", "processed")
}
