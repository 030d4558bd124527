package rehearsal_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// erp answers with the status that ends its URL.
const erp = `
  - {name: erp, type: http-send, url: "${ERP}/{{ .status }}", pass_reply: true, on_reply: [{status: 500, then: retry}], retry: {attempts: 3, initial: 1ms, max: 1ms}}`

func TestARehearsalEndsAsTheEngineDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts five nodes")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		devices string
		queues  []string
		bodies  []string
	}{
		"ahead, retries and a delay": {`
  - {name: paid, type: filter, keep: .status != 0, reason: not paid}
  - {name: shape, type: transform, jq: '{status, who: (.name | ascii_upcase)}'}
  - {name: a, type: queue, order_by: .who, fields: {status: .status}}
  - {name: later, type: delay, for: 20ms, when: .status == 201}
  - {name: note, type: log, message: "try {{ $attempt }}"}` + erp,
			[]string{"a"},
			[]string{`{"status":0}`, `{"status":200,"name":1}`, `{"status":201,"name":"x"}`, `{"status":422,"name":"y"}`, `{"status":500,"name":"z"}`}},
		"split ahead, and a branch": {`
  - {name: parts, type: split}
  - {name: a, type: queue, fields: {status: .status}}
  - {name: way, type: branch, routes: [{when: .status == 422, to: c/b}], otherwise: continue}
  - {name: shape, type: transform, jq: '.shaped = true'}
  - {name: b, type: queue, order_by: .shaped}` + erp,
			[]string{"a", "b"}, []string{`[{"status":200},{"status":422}]`, `[]`, `7`}},
		"a key that fails": {`
  - {name: a, type: queue, order_by: .name | ascii_upcase}` + erp,
			[]string{"a"}, []string{`{"status":200,"name":"x"}`, `{"status":200,"name":1}`}},
		"batches with a look-up": {`
  - {name: a, type: queue, mode: batch}
  - {name: db, type: postgres, url: "${DB}", statement: "SELECT $1::int AS n WHERE $1::int < 500", params: [.status], into: body.row}
  - {name: kept, type: filter, keep: .row.n == .status}` + erp,
			[]string{"a"}, []string{`{"status":200}`, `{"status":422}`, `{"status":500}`}},
		"synchronous": {`
  - {name: a, type: queue, mode: synchronous}
  - {name: kept, type: filter, keep: .status == 200 and ($id // "") == ""}` + erp + `
  - {name: b, type: queue}`,
			[]string{"a", "b"}, []string{`{"status":200}`, `{"status":422}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex
			var received, sent []string
			partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				defer mu.Unlock()
				received = append(received, fmt.Sprint(r.Method, " http://", r.Host, r.URL, r.Header.Get("Content-Type"), string(body)))
				status, _ := strconv.Atoi(path.Base(r.URL.Path))
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "an answer")
			}))
			defer partner.Close()
			tap := enginetest.NewTap()
			database := pgtest.URL(t)
			text := "name: c\ndevices:\n  - {name: in, type: tap}" + c.devices
			env := map[string]string{"ERP": partner.URL, "DB": database}

			reply := func(device string, _ int, s devices.Sending) devices.StandIn {
				n := s.Headers["$1"]
				if device == "db" && n < "500" {
					return devices.StandIn{Body: []byte(`{"n": ` + n + `}`)}
				}
				if device == "db" {
					return devices.StandIn{Body: []byte(`[]`)}
				}
				sent = append(sent, s.Target+s.Headers["Content-Type"]+string(s.Body))
				status, _ := strconv.Atoi(path.Base(s.Target))
				return devices.StandIn{Status: status, Body: []byte("an answer")}
			}
			channel := open(t, text, env, tap.Kind())
			var rehearsed []string
			var follow func(in rehearsal.Input, before []record.Step)
			follow = func(in rehearsal.Input, before []record.Step) {
				in.Reply = reply
				r := channel.Run(t.Context(), in)
				before = append(slices.Clip(before), r.Steps...)
				if !r.Replaced {
					rehearsed = append(rehearsed, describe(r.Queue, r.State, r.Device, r.Reason, r.Key, r.Fields, r.Message.Body(), before))
					before = nil
				}
				for _, next := range r.Successors {
					follow(rehearsal.Input{Queue: path.Base(next.To), Message: next.Message, Hops: next.Hops}, before)
				}
			}
			for i, body := range c.bodies {
				follow(rehearsal.Input{Message: enginetest.Message(strconv.Itoa(i), "", body)}, nil)
			}
			if len(received) > 0 {
				t.Fatalf("the rehearsal sent %q", received)
			}
			slices.Sort(rehearsed)

			node := enginetest.Start(t, enginetest.Setup{URL: database, Channels: []string{text}, Env: env, Kinds: append(builtin.Kinds(), tap.Kind())})
			for i, body := range c.bodies {
				if err := tap.Emit(t.Context(), enginetest.Message(strconv.Itoa(i), "", body))[0].Err; err != nil {
					t.Fatal(err)
				}
			}
			var live []string
			enginetest.Eventually(t, func() (err error) { live, err = settled(t, node, c.queues); return err })
			if !slices.Equal(rehearsed, live) {
				t.Errorf("rehearsed:\n%s\nlive:\n%s", strings.Join(rehearsed, "\n"), strings.Join(live, "\n"))
			}
			mu.Lock()
			defer mu.Unlock()
			if len(sent) == 0 || !slices.Equal(slices.Sorted(slices.Values(sent)), slices.Sorted(slices.Values(received))) {
				t.Errorf("the rehearsal would send %q, and the engine sent %q", sent, received)
			}
		})
	}
}

// settled describes the messages of the queues, unless one still waits.
func settled(t *testing.T, node *enginetest.Node, queues []string) (all []string, err error) {
	for _, name := range queues {
		page, err := node.MustQueue(t, "c", name).Messages(t.Context(), inspect.Listing{})
		if err != nil {
			return nil, err
		}
		for _, summary := range page.Messages {
			id := strconv.FormatInt(summary.ID, 10)
			m, err := node.Message(t.Context(), id)
			if err != nil {
				return nil, err
			}
			if m.State.Waits() {
				return nil, fmt.Errorf("the message %s is %s", id, m.State)
			}
			body, err := node.Body(t.Context(), id, true, 0)
			if err != nil {
				return nil, err
			}
			all = append(all, describe(name, m.State, m.Device, m.Reason, m.Key, m.Fields, body, m.History))
		}
	}
	slices.Sort(all)
	return all, nil
}

func describe(queue string, state record.State, device, reason, key string, fields map[string]string, body []byte, steps []record.Step) string {
	text := fmt.Sprintf("%s: %s at %q for %q, key %q, fields %v, body %s", queue, state, device, reason, key, fields, body)
	for _, s := range steps {
		text += fmt.Sprintf("\n  %d %s %s %q %v %v %v", s.Attempt, s.Device, s.Outcome, s.Reason, s.Log, s.Exchange, s.Rewrote)
	}
	return text
}
