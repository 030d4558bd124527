package http_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestASlowUploadKeepsOnlyItsOwnChannelWaiting(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	t.Parallel()
	address := freeAddress(t)
	channel := func(name string) string {
		return fmt.Sprintf(`{name: %s, devices: [{name: in, type: http-listen, listen: "%s", path: /%[1]s, allow_anonymous: true}, {name: store, type: queue}]}`, name, address)
	}
	node := enginetest.Start(t, enginetest.Setup{
		Kinds: []devices.Kind{httpdevice.ListenKind()}, Channels: []string{channel("slow"), channel("other")}, Options: engine.Options{MemoryBudget: devices.MB},
	})
	awaitPort(t, address)
	const size = 300_000
	upload := func(path, length string) func(string) reply {
		return begin(t, address, "POST "+path+" HTTP/1.1\r\nHost: a\r\n"+length+"\r\nExpect: 100-continue\r\n\r\n")
	}
	for _, path := range []string{"/slow", "/other"} {
		enginetest.Eventually(t, func() error {
			if r := post(address+path, "up?"); r.status != http.StatusAccepted {
				return fmt.Errorf("%s answers %d", path, r.status)
			}
			return nil
		})
	}
	slow := upload("/slow", fmt.Sprint("Content-Length: ", size))
	slow("").want(t, 100, "")
	second := upload("/slow", fmt.Sprint("Content-Length: ", size))

	chunked := upload("/other", "Transfer-Encoding: chunked")
	chunked("").want(t, 100, "")
	chunked(fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", size, strings.Repeat("x", size))).want(t, 202, "")

	refused := second("")
	refused.want(t, 503, "memory budget")
	if refused.header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	slow(strings.Repeat("x", size)).want(t, 202, "")
	enginetest.Eventually(t, func() error {
		if use := node.Memory()[0]; use.Used != 0 {
			return fmt.Errorf("the budget has %+v", use)
		}
		return nil
	})
}

func TestAnIdleConnectionIsClosedAtTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits until a connection counts as idle")
	}
	t.Parallel()
	emit, _ := recorder()
	address, _ := listen(t, "allow_anonymous: true\nmax_connections: 1", emit)
	const request = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"
	idle := begin(t, address, request)
	idle("").want(t, 202, "")
	begin(t, address, request)("").want(t, 202, "")
	if r := idle(request); r.status == http.StatusAccepted {
		t.Error("two connections are open")
	}
}
