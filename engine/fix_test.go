package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// failBad fails each message whose body begins with "bad".
func failBad(_ context.Context, m *devices.Message) devices.Result {
	if strings.HasPrefix(string(m.Body()), "bad") {
		return devices.Fail(devices.Permanent(errors.New("rejected")))
	}
	return devices.Pass()
}

// fix replaces a message, and returns the id of its fix.
func (r *rig) fix(id, body string) string {
	r.t.Helper()
	sent, err := r.q.Send(r.t.Context(), operate.Draft{CopyOf: id, Body: []byte(body), By: "ann"})
	r.must(err)
	equal(r.t, "whether the copy replaced its original", sent.Replaced, true)
	return sent.ID
}

func TestAFixTakesItsOriginalsPlace(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"concurrency: 1", "concurrency: 4", "mode: batch, concurrency: 2"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("on_error: hold, empty_sleep: 1h, quota: {messages: 3}, "+settings, one))
			r.script("one", failBad)
			ids := r.send("k", "bad", "2", "3")
			r.await(counts{Errored: 1, Queued: 2, Bytes: 2})
			r.send("k", "4") // the quota is full now

			first := r.fix(ids[0], "bad again")
			r.await(counts{Errored: 1, Shelved: 1, Queued: 3, Bytes: 3})
			if reason := r.message(ids[1]).WaitingReason; !strings.Contains(reason, "errored message "+first) {
				t.Errorf("the next message waits with the reason %q", reason)
			}
			r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{first}})
			r.awaitCalls("one", 3)
			r.await(counts{Errored: 1, Shelved: 1, Queued: 3, Bytes: 3})

			r.must(r.q.Pause(t.Context(), "", ""))
			typo := r.fix(first, "typo")
			r.fix(typo, "1")
			r.restart()
			r.must(r.q.Resume(t.Context()))
			r.await(counts{Processed: 4, Shelved: 3})
			r.wantSeen("one", "bad", "bad again", "bad again", "1", "2", "3", "4")

			original := r.message(ids[0])
			equal(t, "the original's fix", fmt.Sprint(original.ReplacedBy), first)
			equal(t, "the original's body", r.body(ids[0], false), "bad")
			equalAll(t, "the original's history", historyOf(original), "one:fail", ":replace")
			equal(t, "who replaced it", original.History[1].By, "ann")
			for _, all := range []operate.BulkAction{{Filter: &record.Filter{State: record.Shelved}}, {IDs: []string{ids[0], first}}} {
				all.Action = record.Requeue
				job := r.act(all)
				equal(t, "the number to requeue", job.Expected.Count, 0)
				equal(t, "the number requeued", job.Done, 0)
			}
		})
	}
}

func TestAJobTakesAFixInItsPlace(t *testing.T) {
	t.Parallel()
	const spare = "name: spare\ndevices:\n- {name: store, type: queue}\n- {name: two, type: two}\n"
	errored := &record.Filter{State: record.Errored}
	// A rate of 5 a second gives each message a step of its own.
	for name, action := range map[string]operate.BulkAction{
		"move":           {Action: record.Move, To: "spare/store", Filter: errored, FromTop: true},
		"move in steps":  {Action: record.Move, To: "spare/store", Filter: errored, FromTop: true, PerSecond: 5},
		"copy by ids":    {Action: record.Copy, To: "spare/store", PerSecond: 5},
		"requeue":        {Action: record.Requeue, Filter: errored, PerSecond: 5},
		"requeue oldest": {Action: record.Requeue, Filter: errored, Limit: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("", one), spare)
			r.script("one", failBad)
			ids := r.send("k", "bad 1", "bad", "bad 3", "bad 4")
			r.await(counts{Errored: 4})
			first := r.fix(ids[1], "bad again")
			r.await(counts{Errored: 4, Shelved: 1})
			second := r.fix(first, "bad 2")
			r.await(counts{Errored: 4, Shelved: 2})
			if action.Filter == nil {
				action.IDs = slices.Concat(ids, []string{first, second})
			}
			want := []string{"bad 1", "bad 2", "bad 3", "bad 4"}[:cmp.Or(action.Limit, 4)]
			device, earlier := "two", 0
			if action.Action == record.Requeue {
				device, earlier = "one", len(r.seen("one"))
			}
			equal(t, "the number done", r.act(action).Done, int64(len(want)))
			r.awaitCalls(device, earlier+len(want))
			equalAll(t, "the deliveries", r.seen(device)[earlier:], want...)
		})
	}
}

func TestAFixReplacesARetryingMessageOnAnotherNode(t *testing.T) {
	t.Parallel()
	owner := newRig(t, channel("concurrency: 2, empty_sleep: 1h", one))
	owner.answer("one", devices.Cancel(errors.New("down")), "bad", "bad again")
	ids := owner.send("k", "bad", "2", "3")
	owner.awaitCalls("one", 1)
	setup := owner.Setup
	setup.Options.Node = "other"
	other := &rig{t: t}
	other.start(setup)

	first := other.fix(ids[0], "bad again")
	enginetest.Eventually(t, func() error {
		reason := other.message(ids[1]).WaitingReason
		return unless(strings.Contains(reason, "behind message "+first), "the next message waits with the reason %q", reason)
	})
	owner.fix(first, "1")
	owner.await(counts{Processed: 3, Shelved: 2})
	equalAll(t, "the deliveries", slices.Compact(owner.seen("one")), "bad", "bad again", "1", "2", "3")
}

func TestOnlyOneOfConcurrentFixesIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("on_error: hold", one))
	r.script("one", failBad)
	for round := range 4 {
		id := r.send("k", "bad", "2")[0]
		done := int64(round)
		r.await(counts{Errored: 1, Queued: 1, Bytes: 1, Processed: 2 * done, Shelved: done})
		tokens := []string{"ann", "ann", "bob", "bob"}
		sent := make([]operate.Sent, len(tokens))
		failures := make([]error, len(tokens))
		var all sync.WaitGroup
		for i, token := range tokens {
			all.Go(func() {
				sent[i], failures[i] = r.q.Send(t.Context(), operate.Draft{CopyOf: id, Body: []byte("1"), Token: token})
			})
		}
		if round%2 == 1 {
			r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
		}
		all.Wait()
		winner, loser := 0, 2
		if failures[0] != nil {
			winner, loser = 2, 0
		}
		r.must(errors.Join(failures[winner], failures[winner+1]))
		equal(t, "the id that the second click got", sent[winner+1].ID, sent[winner].ID)
		if !errors.Is(failures[loser], errs.ErrConflict) || !errors.Is(failures[loser+1], errs.ErrConflict) {
			t.Fatalf("the other operator got %v", failures[loser:loser+2])
		}
		r.await(counts{Processed: 2*done + 2, Shelved: done + 1})
	}
	equalAll(t, "the deliveries", slices.Compact(r.seen("one")), slices.Repeat([]string{"bad", "1", "2"}, 4)...)
}

func TestAFixThatChangesTheKeyReleasesTheOldOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("on_error: hold, concurrency: 2, order_by: .k, dedup: {key: .n, window: 1h}", one))
	const bad, next, waiting, fixed = `{"k":"a","n":1}`, `{"k":"a","n":2}`, `{"k":"b","n":3}`, `{"k":"b","n":1}`
	r.answer("one", devices.Fail(devices.Permanent(errors.New("rejected"))), bad)
	r.must(r.q.PauseKey(t.Context(), "b", "", ""))
	id := r.send("", bad, next, waiting)[0]
	r.await(counts{Errored: 1, Queued: 2, Bytes: 30})

	// A fix whose key cannot be computed keeps the hold.
	broken := r.fix(id, `{"k":`)
	r.await(counts{Errored: 1, Shelved: 1, Queued: 2, Bytes: 30})
	equal(t, "whether the broken fix holds its key", r.message(broken).HoldsKey, true)
	equal(t, "its key", r.message(broken).Key, "a")

	r.fix(broken, fixed)
	r.await(counts{Processed: 1, Shelved: 2, Queued: 2, Bytes: 30})
	r.must(r.q.ResumeKey(t.Context(), "b"))
	r.await(counts{Processed: 3, Shelved: 2})
	r.wantSeen("one", bad, next, fixed, waiting)
}

func TestACopyOfAProcessedMessageIsANewMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	id := r.send("k", "1")[0]
	r.await(counts{Processed: 1})
	_, err := r.q.Send(t.Context(), operate.Draft{CopyOf: id, MustReplace: true})
	if !errors.Is(err, errs.ErrConflict) {
		t.Fatalf("a fix of a processed message gave %v", err)
	}
	r.must(r.q.Pause(t.Context(), "", ""))
	r.send("k", "2")
	sent, err := r.q.Send(t.Context(), operate.Draft{CopyOf: id, Body: []byte("3")})
	r.must(err)
	equal(t, "whether the copy replaced its original", sent.Replaced, false)
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: 3})
	r.wantSeen("one", "1", "2", "3")
}

func newSplittingRig(t *testing.T) *rig {
	file := withPreQueue(channel("on_error: hold", one), two, "- {name: lines, type: split, by: lines}\n")
	return newRigWith(t, enginetest.Setup{Channels: []string{file}, Kinds: builtin.Kinds()})
}

func TestAFixThatIsSplitClosesItsOriginalOnce(t *testing.T) {
	t.Parallel()
	r := newSplittingRig(t)
	r.script("two", failBad)
	id := r.send("k", "bad")[0]
	r.await(counts{Errored: 1})
	draft := operate.Draft{CopyOf: id, Body: []byte("1\n2\n"), Token: "form"}
	first, err := r.q.Send(t.Context(), draft)
	r.must(err)
	second, err := r.q.Send(t.Context(), draft)
	r.must(err)
	equal(t, "the answer to the second click", second, operate.Sent{ID: first.ID, Duplicate: true, Replaced: true})
	r.await(counts{Processed: 2, Shelved: 1})
	r.wantSeen("one", "1", "2")
}

func TestAFixedPartCountsInItsSplit(t *testing.T) {
	t.Parallel()
	r := newSplittingRig(t)
	r.script("one", failBad)
	file := enginetest.Message("", "k", "1\nbad\n3\n")
	file.SetMeta(record.FileNameEntry, devices.Text("rows.txt"))
	r.emit(file)
	r.await(counts{Processed: 1, Errored: 1, Queued: 1, Bytes: 1})
	failed := r.status().Blocker.ID
	fix := r.fix(fmt.Sprint(failed), "2")
	r.await(counts{Processed: 3, Shelved: 1})
	r.wantSeen("one", "1", "bad", "2", "3")
	r.act(operate.BulkAction{Action: record.Purge, IDs: []string{fmt.Sprint(failed)}})

	splits, err := r.Splits(t.Context(), r.message(fix).Summary)
	r.must(err)
	if len(splits) != 1 || splits[0].Parts != 3 || splits[0].Processed != 3 || splits[0].Errored != 0 {
		t.Fatalf("the fix is in the splits %+v", splits)
	}
}
