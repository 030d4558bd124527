package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
)

func TestErasingTakesTheMetadataThatAnEarlierStageWrote(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const erases = "delete_body_on: [processed, filtered]"
	r := newRig(t, channel(erases, one, "- {name: next, type: queue, dedup: {key: length}, "+erases+"}\n"))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetMeta("copy", devices.Text(string(m.Body())))
		return devices.Pass()
	})
	r.send("", "private 1", "private 2")
	r.awaitAt("c/next", counts{Processed: 1, Filtered: 1})
	equalAll(t, "the tables with a body", r.tablesContaining("private"))
}

// quoteInReply is a partner that repeats the body in its reply, and rejects it unless it ends in "pass".
func quoteInReply(_ context.Context, m *devices.Message) devices.Result {
	m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 409, Status: "409 Conflict", Reply: m.Body()})
	if strings.HasSuffix(string(m.Body()), "pass") {
		return devices.Pass()
	}
	return devices.Fail(fmt.Errorf("409 Conflict: %s", m.Body()))
}

func TestDeleteBodyOnErasesEveryCopyAndKeepsTheHistory(t *testing.T) {
	t.Parallel()
	r := newRig(t, "name: c\ndevices:\n- {name: in, type: tap}\n"+one+
		"- {name: q, type: queue, delete_body_on: [processed, filtered, errored], fields: {size: length}, dedup: {key: length}}\n"+
		"- {name: two, type: two, retry: {attempts: 2, initial: 1ms}}\n")
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "private ahead" {
			return devices.Filter("not wanted")
		}
		m.SetBody(append([]byte("changed "), m.Body()...))
		return devices.Pass()
	})
	r.script("two", quoteInReply)
	r.must(r.q.Pause(t.Context(), "ops", ""))
	ids := r.send("", "private pass", "private failure", "private ahead", "private copy")
	equalAll(t, "the tables with a waiting body", r.tablesContaining("private"), "message", "pending")
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: 1, Errored: 1, Filtered: 2})
	equalAll(t, "the tables with a body", r.tablesContaining("private"))

	for i, want := range []string{"one:pass two:pass", "one:pass two:fail two:fail", "one:filter", "one:pass q:filter"} {
		m := r.message(ids[i])
		equal(t, "the history", strings.Join(historyOf(m), " "), want)
		equal(t, "erased, with its field", m.Erased && m.Fields["size"] != "", true)
		for _, final := range []bool{false, true} {
			_, err := r.Body(t.Context(), ids[i], final, 0)
			equal(t, "refused as erased", errors.Is(err, errs.ErrErased), true)
		}
	}
	equal(t, "the reason", r.message(ids[1]).Reason, "409 Conflict; details were erased with the body")
}

func TestDeleteBodyOnShelvedErasesEveryCopy(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	for history, reason := range map[string]string{
		"all": "409 Conflict; details were erased with the body", "none": "details were erased with the body",
	} {
		t.Run(history, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("delete_body_on: [shelved], history: "+history, one, two))
			r.script("one", uppercaseBody)
			r.script("two", quoteInReply)
			ids := r.send("", "private 4711x")
			r.await(counts{Errored: 1})
			equalAll(t, "the tables with an error's body", r.tablesContaining("e 4711x"), "message")
			r.act(operate.BulkAction{Action: record.Shelve, IDs: ids})
			equalAll(t, "the tables with a body", append(r.tablesContaining("e 4711x"), r.tablesContaining("E 4711X")...))
			equal(t, "the reason", r.message(ids[0]).Reason, reason)
		})
	}
}

func TestABulkRequeueSkipsTheErasedAndRunsOnceInOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("mode: batch, delete_body_on: [errored]", one))
	r.answer("one", devices.Fail(errors.New("rejected")))
	r.send("k", "erased", "erased")
	r.await(counts{Errored: 2})
	r.restart(channel("mode: batch", one))
	bodies := numbers(600)
	r.send("k", bodies...)
	r.await(counts{Errored: 602})

	action := operate.BulkAction{Action: record.Requeue, Filter: &record.Filter{State: record.Errored}, Token: "click"}
	job := r.act(action)
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{600, 2})
	r.await(counts{Errored: 602})
	equal(t, "the second submit's job", r.act(action).ID, job.ID)
	r.await(counts{Errored: 602})
	r.wantSeen("one", slices.Concat([]string{"erased", "erased"}, bodies, bodies)...)
}
