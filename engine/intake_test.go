package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestRedeliveriesAreDroppedEvenAfterAPurge(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	verdicts := r.tap.Emit(t.Context(), enginetest.Message("m1", "", "a"), enginetest.Message("m1", "", "a"), enginetest.Message("m2", "", "b"))
	equal(t, "the repeat's verdict", verdicts[1], devices.Verdict{ID: verdicts[0].ID, Duplicate: true})
	r.await(counts{Processed: 2})
	r.act(operate.BulkAction{Action: record.Purge, IDs: []string{verdicts[0].ID}})
	r.restart()
	for _, v := range r.tap.Emit(t.Context(), enginetest.Message("m1", "", "a"), enginetest.Message("m2", "", "b")) {
		equal(t, "duplicate", v.Duplicate, true)
	}
	r.emit(enginetest.Message("m3", "", "c"))
	r.await(counts{Processed: 2})
	r.wantSeen("one", "a", "b", "c")
}

func TestASourceIDIsForgottenInTime(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Options: engine.Options{Remember: time.Microsecond}})
	r.emit(enginetest.Message("m1", "", "a"))
	r.emit(enginetest.Message("m1", "", "a"))
	r.await(counts{Processed: 2})
}

func TestOddMessagesRoundTripAndFailNoCommit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("cache: 0, fields: {whole: ., broken: .a.b.c, none: empty}", one))
	meta := devices.Metadata{
		"text": devices.Text("é\x00"), "bad": devices.Text("\xff"), "n": devices.Number("1.10"), "json": devices.JSON("[1]"),
		"png": {Type: devices.TypeBinary, Label: "png", Data: "\x89\x00"},
	}
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if !maps.Equal(m.Meta, meta) {
			return devices.Fail(fmt.Errorf("the metadata came back as %v", m.Meta))
		}
		return devices.Pass()
	})
	long := strings.Repeat("é", 100_000)
	bodies := []string{"", "\x00\xff\xfe", `"\u0000"`, long + "1", long + "2"}
	var messages []*devices.Message
	for _, body := range bodies {
		m := enginetest.Message(body, body, body)
		m.Meta = meta
		messages = append(messages, m)
	}
	ids := r.emit(messages...)
	r.await(counts{Processed: 5})
	r.wantSeen("one", bodies...)
	for i, id := range ids {
		equal(t, "the stored body", r.body(id, false), bodies[i])
	}
	page, err := r.q.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Fields: map[string]string{"whole": long + "2"}}})
	r.must(err)
	equalAll(t, "the match for a long value", idsOf(page.Messages), ids[4])
	equalAll(t, "the fields that are set", slices.Collect(maps.Keys(page.Messages[0].Fields)), "whole")
}

func TestNoMessageIsLostBeforeTheQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t,
		"name: c\ndevices:\n- {name: in, type: tap}\n- {name: one, type: one, retry: {attempts: 2, initial: 1ms}}\n- {name: q, type: queue, cache: 0}\n"+two)
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch string(m.Body()) {
		case "filter":
			return devices.Filter("no")
		case "fail":
			return devices.Fail(errors.New("bad"))
		case "cancel":
			return devices.Cancel(errors.New("not now"))
		}
		m.SetBody([]byte(strings.ToUpper(string(m.Body()))))
		return devices.Pass()
	})
	v := r.tap.Emit(t.Context(), enginetest.Message("", "", "filter"), enginetest.Message("", "", "fail"),
		enginetest.Message("", "k", "cancel"), enginetest.Message("", "k", "behind"), enginetest.Message("", "j", "pass"))
	if v[2].Err == nil || v[3].Err == nil || devices.IsPermanent(v[2].Err) {
		t.Fatalf("a cancel and its key's next message must stay unacknowledged: %v", v)
	}
	r.await(counts{Processed: 1, Filtered: 1, Errored: 1})
	equalAll(t, "the failure's history", historyOf(r.message(v[1].ID)), "one:fail", "one:fail")
	equalAll(t, "the pass's history", historyOf(r.message(v[4].ID)), "one:pass", "two:pass")
	equal(t, "the body as received", r.body(v[4].ID, false), "pass")

	r.script("one", nil)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{v[1].ID, v[4].ID}})
	r.await(counts{Processed: 2, Filtered: 1})
	enginetest.Enqueue(t, r.q, "", "direct")
	r.await(counts{Processed: 3, Filtered: 1})
	r.wantSeen("two", "PASS", "fail", "pass", "direct")
	equal(t, "one saw what was enqueued directly", slices.Contains(r.seen("one"), "direct"), false)
}

func TestABodyAboveTheLimitIsRefusedPermanently(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Options: engine.Options{MaxBody: 4}})
	v := r.tap.Emit(t.Context(), enginetest.Message("", "", "12345"), enginetest.Message("", "", "1234"))
	equal(t, "permanent", devices.IsPermanent(v[0].Err), true)
	r.await(counts{Processed: 1})
	_, _, err := r.q.Enqueue(t.Context(), devices.NewMessage([]byte("12345")))
	equal(t, "too large", errors.Is(err, errs.ErrTooLarge), true)
}

// The owner's cache must not carry it past what another node has stored.
func TestProducersOnTwoNodesAreNeverSkipped(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one))
	r.send("", "first")
	r.await(counts{Processed: 1})
	other := enginetest.Start(t, r.Setup).MustQueue(t, "c", "q")

	var producers sync.WaitGroup
	for p := range 6 {
		producers.Go(func() {
			for i := range 100 {
				m := enginetest.Message("", fmt.Sprint(p), fmt.Sprint(i))
				if _, _, err := []*operate.Queue{r.q, other}[p%2].Enqueue(t.Context(), m); err != nil {
					t.Error(err)
				}
			}
		})
	}
	producers.Wait()
	r.await(counts{Processed: 601})
	byKey := map[string][]string{}
	for _, c := range r.callsOf("one")[1:] {
		byKey[c.key] = append(byKey[c.key], c.body)
	}
	for key, bodies := range byKey {
		equalAll(t, "producer "+key, bodies, numbers(100)...)
	}
}
