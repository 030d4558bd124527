//go:build browser

package main

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserShowsAndOperatesAPollingSource(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	shopURL := pgtest.URL(t)
	shop, err := pgx.Connect(t.Context(), shopURL)
	requireNoError(t, err)
	defer shop.Close(t.Context())
	run := func(sql string) {
		_, err := shop.Exec(t.Context(), sql)
		requireNoError(t, err)
	}
	b := attach(t, serve(t, fmt.Sprintf(`
name: orders
devices:
  - {name: shop, type: postgres-poll, url: %q, query: SELECT * FROM events WHERE id > $1 ORDER BY id, cursor: id, every: 1h}
  - {name: store, type: queue}
`, shopURL), "--database-url", pgtest.URL(t)))
	b.open("/sign-in")
	b.press("Use the server")
	b.fill("[name=token]", token+"\r")
	b.see("main", "orders")

	b.open("/channels/orders")
	b.see("#last-error", `"events" does not exist`)
	b.picture("poll-failing")
	run("CREATE TABLE events (id serial PRIMARY KEY); INSERT INTO events SELECT generate_series(1, 3)")
	b.press("Poll now")
	b.see("#cursor", "^3$")
	b.see("#last-poll", "3 new messages")
	b.see("#last-error", "since recovered")
	b.picture("poll-working")

	b.press("Reset the cursor…")
	evaluate(b, chromedp.Evaluate[string](`document.querySelector("[name=cursor]").value = "1"`))
	evaluate(b, chromedp.Evaluate[bool](`document.querySelector("[name=again]").checked = true`))
	b.picture("poll-reset")
	b.press("Reset the cursor")
	b.see("#cursor", "^1$")
	b.press("Poll now")
	b.see("#last-poll", "2 new messages")
}
