package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestTheChannelFromInitRuns(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	dir := t.TempDir()
	start(t, nil, "init", dir).wantExit(0)
	address := unusedAddress(t)
	p := start(t, []string{"INBOUND_ADDR=" + address, "OUT_DIR=" + dir},
		"serve", "--listen", "127.0.0.1:0", "--channels", dir, "--database-url", pgtest.URL(t)).awaitURL()
	p.awaitLog("address=" + address + " path=/orders")

	// The type is the one that curl -d sends.
	response, err := http.Post("http://"+address+"/orders", "application/x-www-form-urlencoded",
		strings.NewReader(`{"order_id": "A-1", "status": "paid", "total": 42}`))
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusAccepted {
		t.Fatalf("the order got %+v, %v", response, err)
	}
	p.await(counts{Processed: 1})
	if got, err := os.ReadFile(filepath.Join(dir, "orders.jsonl")); string(got) != `{"id":"A-1","total":42}`+"\n" {
		t.Errorf("the file holds %q, %v", got, err)
	}
}
