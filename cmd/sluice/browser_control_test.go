//go:build browser

package main

import "testing"

func TestBrowserPausesStopsSkipsAndRedrives(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	b.open("/channels/orders/queues/store")
	b.press("Pause…")
	b.fill("#pause [name=reason]", "<b>stocktaking</b>\r")
	b.see("#notices", `paused by admin .*\(<b>stocktaking</b>\)`)

	b.open("/channels/orders")
	b.see("#file", `\$\{ERP_URL:-`)
	b.press("Pause the source…")
	b.fill("#pause-source [name=reason]", "too many orders\r")
	b.see("#notices", "inbound was paused by admin .*too many orders")
	b.press("Stop…")
	b.fill("#stop [name=reason]", "the ERP is moving\r")
	b.see("#notices", "Stopped by admin .*the ERP is moving")
	b.picture("channel-stopped")
	b.press("Start")
	b.see("#notices", "stocktaking")
	b.press("Resume the source")
	b.see("#actions", "Pause the source…")
	b.open("/channels/orders/queues/store")
	b.press("Resume")
	b.see("#actions", "Pause…")

	b.open("/channels/payments/queues/store/settings")
	b.see("#settings", `on_error\s+hold`)
	held := b.see("#waiting", `held behind the errored message (\d+)`)[1]
	b.picture("queue-settings")
	b.press("Skip…")
	b.fill("#waiting [name=note]", "booked by hand\r")
	b.see(`main:not(:has([href$="/messages/`+held+`"]))`, "Effective settings")
	b.open("/messages/" + held)
	b.see("main", "booked by hand")

	b.open("/sqs")
	b.see("#queue-returns-dead", `dead letters\s+standard\s+4`)
	b.picture("sqs")
	b.press("returns-dead")
	b.press("Redrive…")
	b.fill("#redrive [name=rate]", "2\r")
	b.see("#redrives", `completed\s+4 of 4 moved back`)
	b.picture("sqs-queue")
	b.open("/sqs?prefix=nothing")
	b.see("#sqs", "No queues")
	b.picture("sqs-empty")
}
