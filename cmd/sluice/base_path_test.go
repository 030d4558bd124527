package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestProgramsReachAServerUnderABasePath(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queueToken = "the-token-of-the-queue"
	database := pgtest.URL(t)
	hub := start(t, []string{"SLUICE_BASE_PATH=tools/sluice/"},
		"serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, openChannel(queueToken)), "--database-url", database).awaitURL()
	root := hub.url
	hub.url += "/tools/sluice"
	if !strings.Contains(hub.stdout.String(), hub.url+"\n") {
		t.Errorf("sluice printed %q", hub.stdout)
	}
	branch := serve(t, bareChannel+"  - {name: hub, type: remote-send, to: orders/store, url: '"+hub.url+"', token: "+queueToken+"}\n",
		"--database-url", pgtest.URL(t))
	branch.call(http.MethodPost, store+"/messages", "{}", nil)
	hub.await(counts{Processed: 1})

	wantOutput(t, 0, "ready", "health", "--url", root)
	wantOutput(t, 0, "ready", "health", "--url", hub.url+"/")
	callServer(t, hub.url+"/", t.TempDir(), "status", "", 0, "^orders: ")
	callServer(t, root, t.TempDir(), "status", "", 1, "base path /tools/sluice/")

	wantOutput(t, 0, "Done", "user", "add", "Seán O'Brien", "--no-password", "--database-url", database)
	wantOutput(t, 0, "Done", "user", "disable", "seán o'brien", "--database-url", database)
	wantOutput(t, 0, `seán o'brien +viewer +none +true`, "user", "list", "--database-url", database)
}
