package http_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func actOnBody(_ context.Context, m *devices.Message) devices.Result {
	switch string(m.Body()) {
	case "fail":
		return devices.Fail(errors.New("no such customer"))
	case "filter":
		return devices.Filter("not paid")
	case "cancel":
		return devices.Cancel(errors.New("the partner is away"))
	}
	m.SetBody([]byte(`{"total":3}`))
	return devices.Pass()
}

// awaitFault waits until every channel's source has a fault that contains want,
// or has no fault if want is empty.
func awaitFault(t *testing.T, node *enginetest.Node, want string) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		channels, err := node.Channels(t.Context())
		for _, c := range channels {
			if fault := c.Devices[0].Fault; (fault == nil) != (want == "") || fault != nil && !strings.Contains(fault.Cause, want) {
				return fmt.Errorf("the fault of %s is %+v", c.Name, fault)
			}
		}
		return err
	})
}

func TestTwoChannelsOnOnePort(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	taken := reserve(t)
	address := taken.Addr().String()
	channel := func(name, queue string) string {
		return fmt.Sprintf(`{name: %s, devices: [{name: in, type: http-listen, listen: "%s", path: /%[1]s, allow_anonymous: true, id_header: X-Id},
  {name: store, type: queue, %[3]s}, {name: work, type: act-on-body}]}`, name, address, queue)
	}
	node := enginetest.Start(t, enginetest.Setup{
		Kinds:    []devices.Kind{httpdevice.ListenKind(), enginetest.Script(actOnBody).Kind("act-on-body")},
		Channels: []string{channel("later", "disabled: true, quota: {messages: 2}"), channel("now", "mode: synchronous")},
	})
	awaitFault(t, node, "cannot listen on "+address+": the port is in use")
	taken.Close()
	awaitFault(t, node, "")

	first := post(address+"/later", "a", "X-Id: 1")
	id := first.header.Get("Sluice-Message-Id")
	first.want(t, 202, `{"id":"`+id+`"}`)
	if body, err := node.Body(t.Context(), id, false, 0); string(body) != "a" {
		t.Errorf("stored %q (%v)", body, err)
	}
	post(address+"/later", "a", "X-Id: 1").want(t, 202, `{"id":"`+id+`","duplicate":true}`)
	post(address+"/later", "b").want(t, 202, "")
	post(address+"/later", "c").want(t, 503, "full")
	enginetest.AwaitCounts(t, node.MustQueue(t, "later", "store"), record.Counts{Queued: 2})

	post(address+"/now", "a").want(t, 200, `{"total":3}`)
	post(address+"/now", "filter").want(t, 202, `"filtered":true,"reason":"not paid"`)
	post(address+"/now", "fail").want(t, 422, "no such customer")
	post(address+"/now", "cancel").want(t, 503, "")
	enginetest.AwaitCounts(t, node.MustQueue(t, "now", "store"), record.Counts{Processed: 1, Filtered: 1, Returned: 1})

	if err := node.PauseSource(t.Context(), "now", "ann", ""); err != nil {
		t.Fatal(err)
	}
	post(address+"/now", "a").want(t, 503, "")
	if err := node.ResumeSource(t.Context(), "now"); err != nil {
		t.Fatal(err)
	}
	post(address+"/now", "a").want(t, 200, "")

	stalled := begin(t, address, "POST /now HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n")
	stalled("").want(t, 100, "")
	node.StopNow()
	stalled("").want(t, 503, "stopping")
}
