//go:build browser

package main

import (
	"errors"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const browsed = "/channels/orders/queues/store"

// heavyMessages claim to be so large that a search takes them one at a time, and so takes long.
const heavyMessages = `
	WITH message AS (
		INSERT INTO sluice.message (id, queue_id, received_at, trace_id, parent_id, size, hops, ahead, key, source, source_id, fields, meta, body)
		SELECT nextval('sluice.message_id'), q.id, now(), gen_random_uuid(), 0, 1 << 26, 0, false, 'heavy-' || n, '', '', '', '',
		       CASE WHEN n IN (19999, 19850) THEN 'needle' ELSE 'hay' END::bytea
		FROM sluice.queue q, generate_series(1, 20000) n WHERE q.channel = 'orders' AND q.name = 'store' ORDER BY n
		RETURNING id, queue_id),
	watermark AS (UPDATE sluice.watermark SET id = (SELECT max(id) FROM message) WHERE queue_id IN (SELECT queue_id FROM message))
	INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, earlier)
	SELECT max(id), queue_id, 'processed', 1, 1, 0, 0, '', '', string_agg('', chr(30)), count(*) - 1 FROM message GROUP BY queue_id, id / 250`

func TestBrowserBrowsesAQueue(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const firstID = "#rows tbody .id"
	b := newBrowser(t)
	b.open(browsed)
	b.see("#rows", `(?s)Latency.*(processed.*){5}`)
	b.picture("queue")

	// A selection survives a refresh that brings new messages.
	b.do(chromedp.Click(chromedp.CSS("#tick-all")))
	ticked := b.see("#rows tbody tr:has(:checked) .id", `\d+`)[0]
	all := b.text(".tabs b")
	enginetest.Eventually(t, func() error {
		if b.text(".tabs b") == all {
			return errors.New("no message has come")
		}
		return nil
	})
	b.see("#rows tbody tr:has(:checked) .id", "^"+ticked+"$")
	b.see("#live-status", "Held")

	b.press("Columns")
	b.picture("queue-columns")
	b.press("Latency")
	b.do(chromedp.Evaluate[chromedp.Void](`void (document.querySelector("#display [name=limit]").value = 2)`))
	b.press("Apply")
	b.see("#rows thead", `Last processed\s+Attempts`)
	// An address decides the columns. A link from another page brings the remembered ones.
	b.open(browsed)
	b.see("#rows thead", `Latency`)
	b.open("/channels/orders")
	evaluate(b, chromedp.Evaluate[string](`location.href += "/queues/store?order=oldest"`))
	b.see("#rows thead", `Last processed\s+Attempts`)
	oldest := b.text(firstID)
	b.press("Newer")
	b.see("#pager [rel=prev]", "Older")
	b.press("← Older")
	b.see(firstID, "^"+oldest+"$")

	order := b.text("#rows [data-label=order_id]")
	b.fill(`[name="field.order_id"]`, order+"\r")
	b.press("Count all")
	b.see("#total", `^\d+ messages? in all`)
	b.fill("[name=until]", "2001-01-01\r")
	b.see("#none", "No messages match")
	b.picture("queue-none")
	b.fill("[name=since]", "soon\r")
	b.see("#problem", `is a time such as .*"soon"`)
	b.picture("queue-refused")
}

func TestBrowserSearchesBodiesInSteps(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	database := pgtest.URL(t)
	b := attach(t, serve(t, "name: orders\ndevices:\n- {name: store, type: queue, display: {page_size: 2}}\n", "--database-url", database))
	signedIn := network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": "Bearer " + token}}
	if _, err := chromedp.Call(b.tab, network.SetExtraHTTPHeaders, signedIn); err != nil {
		t.Fatal(err)
	}
	b.open(browsed)
	b.see("#none", "This queue is empty")
	b.picture("queue-empty")

	conn, err := pgx.Connect(t.Context(), database)
	if err == nil {
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), heavyMessages)
	}
	if err != nil {
		t.Fatal(err)
	}
	b.open(browsed + "?q=needle")
	b.see("#rows", `(?s)heavy-19999.*heavy-19850`)
	b.see("#progress", `^\s*Found 2 in 151 messages, back to 2`)
	b.open(browsed + "?q=needle&limit=3")
	b.press("Cancel the search")
	b.see("#progress", `^\s*Cancelled. Found \d in`)
	b.press("Keep searching")
	b.see("#progress", `Searching… Found 2 in`)
	b.picture("queue-search")
}
