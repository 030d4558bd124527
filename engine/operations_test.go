package engine_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
)

func errored() *repository.Filter { return &repository.Filter{State: repository.Errored} }

func TestAPauseLastsOverARestartAndAcrossNodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one))
	r.must(r.q.Pause(t.Context(), "ada", "stock-taking"))
	id := r.send("", "a")[0]
	r.restart()
	r.send("", "b")
	r.await(counts{Queued: 2})
	if reason := r.message(id).WaitingReason; !strings.Contains(reason, "paused by ada") || !strings.Contains(reason, "stock-taking") {
		t.Errorf("the waiting reason is %q", reason)
	}
	r.awaitOwner("sluice")
	r.wantSeen("one")

	other := enginetest.Start(t, r.Setup).MustQueue(t, "c", "q")
	r.must(other.Resume(t.Context()))
	r.await(counts{Processed: 2})
	r.must(other.Pause(t.Context(), "bob", ""))
	enginetest.Enqueue(t, r.q, "", "c")
	r.await(counts{Queued: 1, Processed: 2})
	r.Stop()
	r.wantSeen("one", "a", "b")
}

func TestARequeueKeepsItsPlaceAndResumes(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one, two))
	r.answer("two", devices.Fail(errors.New("422")))
	const n = 1100 // more than two steps of a job
	ids := r.send("", numbers(n)...)
	r.await(counts{Errored: n})

	r.script("two", nil)
	r.must(r.q.Pause(t.Context(), "ada", ""))
	r.send("", "later")
	order := engine.Order{Action: repository.Requeue, Filter: errored(), By: "ada", Note: "fixed", Token: "click"}
	job := r.act(order)
	equal(t, "done", job.Done, n)
	equal(t, "the job of a second click", r.act(order).ID, job.ID)
	order.Action = repository.Purge
	_, err := r.q.Act(t.Context(), order)
	equal(t, "another action under the same token is refused", errors.Is(err, engine.ErrInvalid), true)
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: n + 1})

	r.wantSeen("one", append(numbers(n), "later")...)
	r.wantSeen("two", slices.Concat(numbers(n), numbers(n), []string{"later"})...)
	if calls := r.callsOf("two"); calls[0].idempotencyKey == calls[n].idempotencyKey {
		t.Error("a deliberate resend kept its idempotency key")
	}
	m := r.message(ids[0])
	equalAll(t, "the trail", trail(m), "one:pass", "two:fail", ":requeue", "two:pass")
	equal(t, "who and why", m.History[2].By+" "+m.History[2].Reason, "ada fixed")
}

func TestAJobTakesEachErrorOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("422")))
	r.send("", numbers(600)...)
	r.await(counts{Errored: 600})
	r.act(engine.Order{Action: repository.Requeue, Filter: errored()})
	r.await(counts{Errored: 600})
	equal(t, "the calls", len(r.seen("one")), 1200)
}

func TestAMessageWhoseDeviceIsGoneCanStartFromTheTop(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one, two))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody(append([]byte("+"), m.Body()...))
		return devices.Pass()
	})
	r.answer("two", devices.Fail(errors.New("422")))
	ids := r.send("", "a")
	r.await(counts{Errored: 1})
	r.script("two", nil)
	r.restart(channel("", one, "- {name: renamed, type: two}\n"))
	r.send("", "b")
	r.await(counts{Processed: 1, Errored: 1})

	r.act(engine.Order{Action: repository.Requeue, IDs: ids})
	r.await(counts{Processed: 1, Errored: 1})
	if reason := r.message(ids[0]).Reason; !strings.Contains(reason, `"two", which is no longer there`) {
		t.Errorf("the reason is %q", reason)
	}
	r.act(engine.Order{Action: repository.Requeue, IDs: ids, FromTop: true})
	r.await(counts{Processed: 2})
	r.wantSeen("two", "+a", "+b", "+a")
}

func TestShelveAndPurgeSkipWhatIsNotFit(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {body: .}", one))
	r.answer("one", devices.Fail(errors.New("422")), "bad")
	ids := r.send("", "good", "bad")
	r.await(counts{Processed: 1, Errored: 1})
	job := r.act(engine.Order{Action: repository.Shelve, IDs: ids})
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{1, 1})
	r.await(counts{Processed: 1, Shelved: 1})

	r.must(r.q.Pause(t.Context(), "ada", ""))
	ids = append(ids, r.send("", "waits")...)
	job = r.act(engine.Order{Action: repository.Purge, IDs: ids})
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{2, 1})
	r.await(counts{Queued: 1})
	_, err := r.Message(t.Context(), ids[0])
	equal(t, "not found", errors.Is(err, engine.ErrNotFound), true)
	r.wantTrueCounts()
}

func TestListingsPageThroughEveryFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {parity: .n % 2, third: .n % 3}", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if strings.Contains(string(m.Body()), "5") {
			return devices.Filter("five")
		}
		return devices.Pass()
	})
	var bodies []string
	for n := range 30 {
		bodies = append(bodies, fmt.Sprintf(`{"n":%d}`, n))
	}
	ids := r.send("", bodies...)
	r.await(counts{Processed: 27, Filtered: 3})

	for name, c := range map[string]struct {
		filter repository.Filter
		match  func(n int) bool
	}{
		"all":     {repository.Filter{}, func(int) bool { return true }},
		"state":   {repository.Filter{State: repository.Filtered}, func(n int) bool { return n%10 == 5 }},
		"queued":  {repository.Filter{State: repository.Queued}, func(int) bool { return false }},
		"field":   {repository.Filter{Fields: map[string]string{"third": "1"}}, func(n int) bool { return n%3 == 1 }},
		"fields":  {repository.Filter{Fields: map[string]string{"third": "0", "parity": "1"}}, func(n int) bool { return n%6 == 3 }},
		"body":    {repository.Filter{Contains: []byte(":2")}, func(n int) bool { return n == 2 || n >= 20 }},
		"literal": {repository.Filter{Contains: []byte("%")}, func(int) bool { return false }},
		"mixed": {repository.Filter{State: repository.Processed, Fields: map[string]string{"parity": "1"}, Contains: []byte(":1")},
			func(n int) bool { return n == 1 || n/10 == 1 && n%2 == 1 && n != 15 }},
	} {
		for _, oldestFirst := range []bool{true, false} {
			var want, got []string
			for n, id := range ids {
				if c.match(n) {
					want = append(want, id)
				}
			}
			if !oldestFirst {
				slices.Reverse(want)
			}
			for l := (engine.Listing{Filter: c.filter, OldestFirst: oldestFirst, Limit: 4}); ; {
				page, err := r.q.Messages(t.Context(), l)
				r.must(err)
				if got, l.Cursor = append(got, idsOf(page.Messages)...), page.NextCursor; l.Cursor == "" {
					break
				}
			}
			equalAll(t, name, got, want...)
		}
	}

	for _, bad := range []engine.Listing{{Limit: 1001}, {Cursor: "x"}, {Filter: repository.Filter{State: "lost"}},
		{Filter: repository.Filter{Fields: map[string]string{"colour": "red"}}}} {
		if _, err := r.q.Messages(t.Context(), bad); !errors.Is(err, engine.ErrInvalid) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}

func TestSearchFindsByFieldIDTraceAndSourceID(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {order: .order, parent: .parent}", one), "name: d\ndevices: [{name: q, type: queue, fields: {ref: .}}]")
	ids := r.emit(enginetest.Message("sqs-1", "", `{"order":"A-7"}`), enginetest.Message("sqs-2", "", `{"order":"B-1","parent":"A-7"}`))
	elsewhere := enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "", "A-7")
	trace := r.message(ids[1]).TraceID
	for term, want := range map[string][]string{
		"A-7": {elsewhere, ids[1], ids[0]}, "sqs-1": ids[:1], ids[1]: ids[1:], hex.EncodeToString(trace[:]): ids[1:], "A-": nil, "\x00": nil,
	} {
		found, err := r.Search(t.Context(), term, 0)
		r.must(err)
		equalAll(t, "the result for "+term, idsOf(found), want...)
	}
}
