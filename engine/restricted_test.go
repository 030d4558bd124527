package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const nextQueue = "- {name: next, type: queue}\n"

func newSecretRig(t *testing.T, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels, Kinds: builtin.Kinds(), Env: map[string]string{"KEY": "hunter2"}})
}

func TestWhichDevicesRestrictAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	const sign = `type: transform, jq: '"${secret:KEY}" | @base64'`
	for name, c := range map[string]struct {
		devices, body string
		restricted    bool
	}{
		"a transform": {"- {name: d, " + sign + "}\n", "1", true},
		"a script's vars": {"- {name: d, type: script, vars: {k: '${secret:KEY}'}, source: 'msg.meta.n = vars.k.length'}\n",
			"1", true},
		"a declared harmless output":   {"- {name: d, restrict: false, " + sign + "}\n", "1", false},
		"a declared secret output":     {"- {name: d, restrict: true, type: log, message: x}\n", "1", true},
		"a later restrict: false":      {"- {name: d, " + sign + "}\n- {name: e, restrict: false, type: transform, jq: '1'}\n", "1", true},
		"a device that clears it":      {"- {name: d, " + sign + "}\n" + two, "1", true},
		"a filter":                     {`- {name: d, type: filter, keep: '$body != "${secret:KEY}"'}` + "\n", "1", false},
		"an echo":                      {one, "1", true},
		"an echo of what the body had": {one, "hunter2", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newSecretRig(t, channel("", c.devices, nextQueue, "description: ${secret:KEY}"))
			r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
				m.SetMeta("echo", devices.Text("hunter2"))
				return devices.Pass()
			})
			r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
				m.Restricted = false
				return devices.Pass()
			})
			id := r.send("", c.body)[0]
			r.awaitAt("c/next", counts{Processed: 1})
			first := r.message(id)
			equal(t, "the mark as received", first.Restricted, false)
			equal(t, "the final mark", first.FinalRestricted, c.restricted)
			equal(t, "the mark in the next queue", r.storedIn("c/next")[0].Restricted, c.restricted)
		})
	}
}

func TestTheMarkOutlastsARequeueThoughNothingChanged(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newSecretRig(t, channel("", "- {name: one, type: one, restrict: true}\n", two, nextQueue))
	r.answer("two", devices.Fail(errors.New("no")))
	ids := r.send("", "a")
	r.await(counts{Errored: 1})
	r.script("two", nil)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.awaitAt("c/next", counts{Processed: 1})
	equal(t, "the mark in the next queue", r.storedIn("c/next")[0].Restricted, true)
}

func TestAFailureOfADeviceThatUsesASecretIsForAdministrators(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const encoded = "aHVudGVyMg=="
	for _, device := range []string{
		`type: transform, jq: '"${secret:KEY}" | @base64 | error'`,
		`type: http-send, url: 'http://127.0.0.1:1/{{ "${secret:KEY}" | @base64 | error }}'`,
	} {
		r := newSecretRig(t, channel("", "- {name: d, "+device+"}\n"))
		id := r.send("", "1")[0]
		r.await(counts{Errored: 1})
		equal(t, "shown to an administrator", strings.Contains(r.message(id).History[0].Reason, encoded), true)
		m, err := r.As(account.Operator).Message(t.Context(), id)
		r.must(err)
		equal(t, "shown to an operator", strings.Contains(fmt.Sprintf("%+v", m), encoded), false)
		equal(t, "the reason", m.Reason, "the device failed; details are shown to administrators")
		equal(t, "the mark of the message, which was rolled back", m.FinalRestricted, false)
	}
}

func TestAnOutageOfARestrictedMessageNamesOnlyItsCause(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newSecretRig(t, channel("", "- {name: one, type: one, restrict: true}\n", two))
	r.answer("two", devices.Cancel(errors.New("GET /zqzq: connection refused")))
	r.send("", "a")
	const want = "connection refused; details are shown to administrators"
	equal(t, "the event's reason", r.awaitEvents("device.unhealthy", 1)[0].Attributes["reason"], want)
	enginetest.Eventually(t, func() error {
		if reason := r.status().WaitingReason; !strings.Contains(reason, want) {
			return fmt.Errorf("the queue's reason is %q", reason)
		}
		return nil
	})
}

func TestMessagesFromBeforeTheMarkGetItAtTheFirstStart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	signs := channel("", `- {name: sign, type: transform, jq: '"${secret:KEY}" | @base64'}`+"\n", nextQueue, one, "- {name: last, type: queue}\n")
	echoes := "name: d\ndescription: ${secret:KEY}\ndevices:\n- {name: q, type: queue}\n" + two + nextQueue
	r := newSecretRig(t, signs, echoes)
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(strings.Replace(string(m.Body())+"!", "echo", "hunter2", 1)))
		return devices.Pass()
	})
	r.send("", "done")
	r.awaitAt("c/last", counts{Processed: 1})
	r.must(r.MustQueue(t, "c", "next").Pause(t.Context(), "ops", ""))
	r.send("", "waits")
	r.awaitAt("c/next", counts{Processed: 1, Queued: 1})
	for _, body := range []string{"echo", "plain"} {
		enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "", body)
	}
	r.awaitAt("d/next", counts{Processed: 2})

	marks := func() string {
		var all []string
		for _, address := range []string{"c/q", "c/next", "c/last", "d/q", "d/next"} {
			for _, m := range r.storedIn(address) {
				all = append(all, fmt.Sprint(address, " ", m.Restricted, " ", m.FinalRestricted))
			}
		}
		return strings.Join(all, ", ")
	}
	want := marks()
	equal(t, "the marks that devices gave", strings.Count(want, "true"), 11)

	// This is the database as the migration leaves it.
	r.sqlColumn(`UPDATE sluice.message SET restricted = false, final_restricted = false RETURNING id::text`)
	r.sqlColumn(`UPDATE sluice.queue SET unreviewed = (SELECT max(id) FROM sluice.message) RETURNING name`)
	_, err := r.As(account.Operator).Body(t.Context(), strconv.FormatInt(r.storedIn("d/next")[0].ID, 10), false, 0)
	equal(t, "refused before the scan", errors.Is(err, errs.ErrForbidden), true)

	r.restart()
	enginetest.Eventually(t, func() error {
		if left := r.sqlColumn(`SELECT name FROM sluice.queue WHERE unreviewed > 0`); len(left) > 0 {
			return fmt.Errorf("%v are not scanned", left)
		}
		return nil
	})
	equal(t, "the marks", marks(), want)
	r.must(r.MustQueue(t, "c", "next").Resume(t.Context()))
	r.awaitAt("c/last", counts{Processed: 2})
	equal(t, "the mark that the waiting one passed on", r.storedIn("c/last")[1].Restricted, true)
}

// isolatedChannel gives its messages keys, fields, duplicates, parts, log lines, replies and reasons that quote them.
const isolatedChannel = `
name: c
devices:
- {name: in, type: tap}
- {name: q, type: queue, order_by: .a, dedup: {key: .b}, fields: {a: .a, b: .b}}
- {name: shape, type: transform, jq: '[{v: .a}, {v: .b}]', meta: {b: .b}}
- {name: cut, type: split, by: json}
- {name: next, type: queue, fields: {v: .v}}
- {name: note, type: log, level: warn, message: 'saw {{ .v }}'}
- {name: sort, type: filter, keep: '.v | endswith("4") | not', reason: 'not {{ .v }}'}
- {name: one, type: one}
`

// storedAndDelivered runs the bodies through isolatedChannel, beside another channel with the secrets.
// It returns all that was stored and delivered, without times and ids.
func storedAndDelivered(t *testing.T, bodies, secrets []string) (all []string) {
	other, env := "name: other\ndevices:\n- {name: q, type: queue}\n", map[string]string{}
	for i, secret := range secrets {
		env["S"+strconv.Itoa(i)] = secret
		other += fmt.Sprintf("- {name: d%d, type: transform, template: '${secret:S%[1]d}'}\n", i)
	}
	r := newRigWith(t, enginetest.Setup{Channels: []string{isolatedChannel, other}, Kinds: builtin.Kinds(), Env: env})
	defer r.Stop()
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 200, Request: "POST /" + m.Key, Status: "200 OK", Reply: m.Body()})
		if len(m.Body())%2 == 0 {
			return devices.Fail(fmt.Errorf("refused %s", m.Body()))
		}
		m.SetBody(append([]byte("sent "), m.Body()...))
		return devices.Pass()
	})
	r.must(r.q.Pause(t.Context(), "ops", "")) // so that the messages get the same ids in every run
	for _, body := range bodies {
		r.send("", body)
	}
	r.must(r.q.Resume(t.Context()))
	enginetest.Eventually(t, func() error {
		if waiting := r.sqlColumn(`SELECT id::text FROM ` + pgtest.WaitingSQL + ` w`); len(waiting) > 0 {
			return fmt.Errorf("%v still wait", waiting)
		}
		return nil
	})
	for _, address := range []string{"c/q", "c/next"} {
		for _, stored := range r.storedIn(address) {
			id := strconv.FormatInt(stored.ID, 10)
			m := r.message(id)
			all = append(all, fmt.Sprintln(m.State, m.Key, m.Fields, m.Reason, m.Meta, m.FinalMeta,
				m.FinalRestricted, r.body(id, false), r.body(id, true)))
			for _, step := range m.History {
				all = append(all, fmt.Sprintln(step.Device, step.Outcome, step.Reason, step.Log, step.Exchange, step.Restricted))
			}
		}
	}
	for _, c := range r.callsOf("one") {
		all = append(all, c.key+" "+c.body)
	}
	return append(all, r.sqlColumn(`SELECT source_id FROM sluice.known_id ORDER BY 1`)...)
}

func TestNoSecretChangesAByteOfAnotherChannel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string {
		stems := []string{"TX-90", "postgres ", `é&\"/`, "C-8"}
		return stems[random.IntN(len(stems))] + strconv.Itoa(1230+random.IntN(6))
	}
	var bodies []string
	for range 20 {
		bodies = append(bodies, `{"a":"`+word()+`","b":"`+word()+`"}`)
	}
	want := storedAndDelivered(t, bodies, nil)
	for _, part := range []string{"a duplicate of", "refused ", "sent ", "filtered "} {
		equal(t, "whether a message has "+part, strings.Contains(strings.Join(want, ""), part), true)
	}
	for range 3 {
		// Only a secret that occurs could do harm, so each is a piece of what was stored or delivered.
		var secrets []string
		for range 25 {
			line := []rune(want[random.IntN(len(want))])
			start := random.IntN(len(line))
			secrets = append(secrets, string(line[start:min(len(line), start+1+random.IntN(8))]))
		}
		equalAll(t, fmt.Sprintf("the channel beside the secrets %q", secrets), storedAndDelivered(t, bodies, secrets), want...)
	}
}
