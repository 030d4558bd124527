//go:build browser

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserExportsAndImports(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	b := newBrowser(t)
	upload := func(name, content string) {
		t.Helper()
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		b.do(chromedp.SetUploadFiles(chromedp.CSS("#import [type=file]"), []string{path}), chromedp.Click(chromedp.CSS("#import button")))
	}
	b.call("POST", store+"/messages", `{"order_id":"by-hand"}`, nil)
	b.open("/channels/orders/queues/store?field.order_id=by-hand")
	b.press("Export…")
	b.see("main", "Download JSON Lines")
	file := evaluate(b, chromedp.Evaluate[string](`{
		const request = new XMLHttpRequest();
		request.open("GET", document.querySelector("a[href*='format=jsonl']").href, false);
		request.send();
		request.responseText }`))

	b.open("/channels/orders/queues/store/send")
	b.press("Import…")
	b.see("#import", "Import messages")
	b.picture("import")
	upload("<b>orders.jsonl", file)
	b.see("#imported", `(?s)Imported <b>orders.jsonl.*1\s+stored.*0\s+duplicate`)
	b.picture("import-done")
	upload("again.jsonl", file+"id,state\n")
	b.see("#imported", `(?s)again.jsonl stopped.*Line 4: this looks like CSV.*0\s+stored.*1\s+duplicate`)
	b.picture("import-stopped")
	b.press("Import again")
	upload("anew.jsonl", file)
	b.see("#imported", `(?s)Imported anew.jsonl.*1\s+stored`)
}
