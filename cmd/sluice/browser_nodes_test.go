//go:build browser

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserFindsANodeThatDiffersAndReloadsIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const orders = `
name: orders
devices:
  - {name: tick, type: timer, cron: "@yearly"}
  - {name: store, type: queue}
  - {name: checked, type: queue}
  - {name: outbox, type: queue}
`
	database := pgtest.URL(t)
	newer := strings.Replace(orders, "@yearly", "@monthly", 1)
	folder := writeChannel(t, orders)
	rewrite := func(text string) {
		if err := os.WriteFile(filepath.Join(folder, "orders.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	b := attach(t, start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", folder, "--database-url", database, "--node", "east").awaitURL())
	serve(t, newer, "--database-url", database, "--node", "west")
	b.useAdminToken()
	b.open("/")
	b.see("#nodes-differ", "orders is not the same")
	b.picture("overview-nodes-differ")
	b.press("See the nodes")
	b.see("#differences", `orders differs between nodes.*on east.*on west`)
	b.see("[aria-label=west]", `orders/\w+`)
	b.picture("nodes")

	rewrite(strings.Replace(newer, "cron:", "corn:", 1))
	b.press("Reload this node")
	b.see("#reload", `orders.yaml:4:\d+`)
	b.picture("reload-mistakes")
	rewrite(newer)
	b.press("Check again")
	b.see("#reload", `changed\s+orders`)
	b.picture("reload-preview")
	b.press("Reload east")
	b.see("h1", "east has reloaded")
	b.press("Back to the nodes")
	b.see(".heading", "2 nodes share the queues, and run the same channels")
}
