//go:build browser

package main

import "testing"

func TestBrowserPausesAndResumesAQueue(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	b.open("/channels/orders/queues/store")
	b.press("Pause…")
	b.fill("#pause [name=reason]", "<b>stocktaking</b>\r")
	b.see("#notices", `paused by admin .*\(<b>stocktaking</b>\)`)
	b.picture("queue-paused")
	b.press("Resume")
	b.see("#actions", "Pause…")
}
