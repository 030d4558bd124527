//go:build browser

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/pgtest"
)

func TestBrowserShowsAlertsARefusedReloadAndStrandedMessages(t *testing.T) {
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
	b.bearToken()
	b.open("/channels/orders/queues/store/send")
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
	b.press("Reload east")
	b.see("h1", "east has reloaded")
	b.picture("reload-done")
	b.open("/stranded")
	b.see("#stranded", `orders/store[\s\S]*queue gone`)
	b.picture("stranded")
}
