//go:build browser

package main

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserLeadsFromAFileToItsFailedRows(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p, _ := serveFileWithOneBadRow(t)
	b := attach(t, p)
	b.open("/sign-in")
	b.press("Use the server")
	b.fill("[name=token]", token+"\r")
	b.see("main", "orders")
	b.open("/channels/orders/queues/store")
	b.see("#splits", `(?s)März <1>\.csv.*ended with errors`)
	b.picture("files")
	b.press("März <1>.csv")
	b.see("#bodies", "stands for a file")
	b.picture("file")
	b.do(chromedp.Click(chromedp.CSS(".failed-parts")))
	b.see("#rows", `(?s)1502.*many`)
	b.picture("file-failed-rows")
	b.open("/messages/1")
	b.press("Follow it across queues")
	b.see("#where", "1 errored, 1500 processed")
	b.picture("file-trace")

	b.open("/messages/2?show=changes")
	b.see("#changes", `(?s)- \.qty: "1".*\+ \.qty: 1`)
	b.picture("changes-by-field")

	b.call(http.MethodPost, store+"/pause", "", nil)
	b.call(http.MethodPost, store+"/actions", `{"action": "requeue", "ids": ["2", "3"], "from": "top"}`, nil)
	b.open("/messages/1")
	b.see("#splits", `1,498`)
	b.picture("file-in-progress")
}
