package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// encodedKey is the secret KEY in base64.
const encodedKey = "aHVudGVyMg=="

// shown returns all that a caller is shown of a message, but for its bodies.
func (r *rig) shown(to *operate.Operator, id string) string {
	m, err := to.Message(r.t.Context(), id)
	r.must(err)
	text := fmt.Sprintf("%+v", m)
	for _, step := range m.History {
		text += fmt.Sprintf("%+v", step.Exchange)
	}
	return text
}

func TestAnEscapedEchoRestrictsTheMessage(t *testing.T) {
	t.Parallel()
	r := newSecretRig(t, channel("", one, "description: ${secret:KEY}"))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(`{"echo":"hunter\u0032"}`))
		m.Record(devices.Exchange{Reply: m.Body()})
		return devices.Pass()
	})
	id := r.send("", "1")[0]
	r.await(counts{Processed: 1})
	equal(t, "the final mark", r.message(id).FinalRestricted, true)
	equal(t, "the recorded reply", r.message(id).History[0].Exchange.Reply, `{"echo":"[redacted]"}`)
}

func TestAnErrorOfAQueueThatUsesASecretIsForAdministrators(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const fails = `'"${secret:KEY}" | @base64 | error'`
	for _, settings := range []string{"order_by: " + fails, "dedup: {key: " + fails + "}"} {
		r := newSecretRig(t, channel(settings, one))
		id := r.send("", "1")[0]
		r.await(counts{Errored: 1})
		equal(t, "shown to an administrator", strings.Contains(r.shown(r.Operator, id), encodedKey), true)
		equal(t, "shown to an operator", strings.Contains(r.shown(r.As(account.Operator), id), encodedKey), false)
	}
}

// The old messages are made by channels that have the secret as plain text, so that nothing is masked or marked.
func TestWhatWasStoredAboutOldMessagesIsForAdministrators(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, request.Header.Get("X-A"))
	}))
	t.Cleanup(partner.Close)
	const encode = `- {name: d, type: transform, jq: '"SECRET" | @base64'}` + "\n"
	echo := "- {name: e, type: http-send, pass_reply: true, url: '" + partner.URL + "', headers: {X-A: 'SECRET'}}\n" +
		"- {name: d, type: transform, jq: '$body | @base64'}\n"
	quoting := func(result func(error) devices.Result) func(context.Context, *devices.Message) devices.Result {
		return func(_ context.Context, m *devices.Message) devices.Result {
			m.Log(slog.LevelInfo, string(m.Body()))
			m.Record(devices.Exchange{Request: "POST /" + string(m.Body()), Reply: m.Body()})
			return result(errors.New(string(m.Body())))
		}
	}
	for name, c := range map[string]struct {
		settings, devices, queue string
		result                   func(error) devices.Result
		want                     counts
	}{
		"an error":        {"", encode + one, "c/q", devices.Fail, counts{Errored: 1}},
		"no history":      {"history: none", encode + one, "c/q", devices.Fail, counts{Errored: 1}},
		"an outage":       {"", encode + one, "c/q", devices.Cancel, counts{Queued: 1}},
		"a later queue":   {"", encode + nextQueue + one, "c/next", devices.Fail, counts{Errored: 1}},
		"an encoded echo": {"", echo + nextQueue + one, "c/next", devices.Fail, counts{Errored: 1}},
		"an unchanged message": {"", `- {name: d, type: filter, keep: 'false', reason: '{{ "SECRET" | @base64 }}'}` +
			"\n", "c/q", nil, counts{Filtered: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := channel(c.settings, c.devices)
			r := newSecretRig(t, strings.ReplaceAll(file, "SECRET", "hunter2"))
			r.script("one", quoting(c.result))
			r.send("", "1")
			r.awaitAt(c.queue, c.want)
			id := strconv.FormatInt(r.storedIn(c.queue)[0].ID, 10)
			waits := c.want.Queued > 0
			if waits {
				r.awaitEvents("device.unhealthy", 1)
				r.must(r.q.Pause(t.Context(), "ops", ""))
			}
			enginetest.Eventually(t, func() error {
				if !strings.Contains(r.shown(r.As(account.Operator), id), encodedKey) {
					return errors.New("the old message does not quote the secret")
				}
				return nil
			})

			// Twice, since a scan that is cut short is done again.
			var steps []int
			for range 2 {
				r.sqlColumn(`UPDATE sluice.queue SET unreviewed = (SELECT max(id) FROM sluice.message) RETURNING name`)
				if !waits {
					equal(t, "shown before the scan", strings.Contains(r.shown(r.As(account.Operator), id), encodedKey), false)
				}
				r.restart(strings.ReplaceAll(file, "SECRET", "${secret:KEY}"))
				enginetest.Eventually(t, func() error {
					if left := r.sqlColumn(`SELECT name FROM sluice.queue WHERE unreviewed > 0`); len(left) > 0 {
						return fmt.Errorf("%v are not scanned", left)
					}
					return nil
				})
				equal(t, "shown to an operator", strings.Contains(r.shown(r.As(account.Operator), id), encodedKey), false)
				equal(t, "shown to an administrator", strings.Contains(r.shown(r.Operator, id), encodedKey), true)
				equal(t, "the mark as received", r.message(id).Restricted, c.queue == "c/next")
				steps = append(steps, len(r.message(id).History))
			}
			equal(t, "the steps after the second scan", steps[1], steps[0])

			for who, want := range map[*operate.Operator]bool{r.As(account.Operator): false, r.Operator: waits} {
				page, err := who.Events(t.Context(), inspect.EventListing{EventFilter: telemetry.EventFilter{Text: encodedKey}})
				r.must(err)
				equal(t, "found in the event log", len(page.Events) > 0, want)
			}
		})
	}
}

func TestANodeThatLacksAChannelLeavesItsOldMessagesRestricted(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const other = "name: c\ndevices:\n- {name: q, type: queue}\n"
	const signs = "name: s\ndevices:\n- {name: q, type: queue}\n- {name: d, type: transform, jq: '\"SECRET\"'}\n" +
		nextQueue + one + "- {name: last, type: queue}\n"
	r := newSecretRig(t, other, strings.Replace(signs, "SECRET", "hunter2", 1))
	r.must(r.MustQueue(t, "s", "next").Pause(t.Context(), "ops", ""))
	enginetest.Enqueue(t, r.MustQueue(t, "s", "q"), "", "1")
	r.awaitAt("s/next", counts{Queued: 1})
	id := strconv.FormatInt(r.storedIn("s/next")[0].ID, 10)
	r.sqlColumn(`UPDATE sluice.queue SET unreviewed = (SELECT max(id) FROM sluice.message) RETURNING name`)

	r.restart(other)
	_, err := r.As(account.Operator).Body(t.Context(), id, false, 0)
	equal(t, "refused to an operator", errors.Is(err, errs.ErrForbidden), true)

	r.force(other, strings.Replace(signs, "SECRET", "${secret:KEY}", 1))
	r.must(r.MustQueue(t, "s", "next").Resume(t.Context()))
	r.awaitAt("s/last", counts{Processed: 1})
	equal(t, "the mark that it passed on", r.storedIn("s/last")[0].Restricted, true)
}
