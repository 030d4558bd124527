package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/repository/search"
)

func TestHeldMessagesStayOutOfTheBatchOfAMessageThatReturns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, key, laterKey string }{
		"no key":     {"concurrency: 1", "", ""},
		"other keys": {"concurrency: 1", "a", "b"},
		"one key":    {"concurrency: 2", "a", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("mode: batch, on_error: hold, "+c.settings, one, two))
			r.script("two", failBad)
			id := r.send(c.key, "bad")[0]
			r.await(counts{Errored: 1})
			r.send(c.laterKey, "2", "3")

			r.must(r.q.Pause(t.Context(), "", ""))
			r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
			r.restart()
			r.must(r.q.Resume(t.Context()))
			r.await(counts{Errored: 1, Queued: 2, Bytes: 2})
			r.wantSeen("one", "bad")

			first := r.fix(id, "bad again")
			r.await(counts{Errored: 1, Shelved: 1, Queued: 2, Bytes: 2})
			r.wantSeen("one", "bad", "bad again")

			r.fix(first, "1")
			r.await(counts{Processed: 3, Shelved: 2})
			r.wantSeen("two", "bad", "bad", "bad again", "1", "2", "3")
		})
	}
}

func TestRequeuedMessagesShareABatchWithoutHold(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: batch", one, two))
	ids := r.send("k", "1", "2")
	r.await(counts{Processed: 2})
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.await(counts{Processed: 2})
	r.mu.Lock()
	defer r.mu.Unlock()
	// A batch goes through one device at a time.
	equal(t, "the device of the second call after the requeue", r.calls[5].device, "one")
}

func TestAFixRacesOtherCommandsWithoutADeadlock(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("concurrency: 2", one))
	r.answer("one", devices.Cancel(errors.New("down")), "bad")
	fix := func(ctx context.Context, id string, _ operate.MessageCommand) (operate.CommandResult, error) {
		_, err := r.q.Send(ctx, operate.Draft{CopyOf: id, Body: []byte("1"), MustReplace: true})
		return operate.CommandResult{}, err
	}
	type command = func(context.Context, string, operate.MessageCommand) (operate.CommandResult, error)
	rivals := []command{fix, r.RetryNow, r.Skip, r.ErrorNow}
	for round := range 3 * len(rivals) {
		id := r.send(fmt.Sprint(round), "bad")[0]
		r.awaitRetry(id)
		rival := rivals[round%len(rivals)]
		var all sync.WaitGroup
		for _, run := range []command{fix, rival, fix, rival, rival} {
			all.Go(func() {
				_, err := run(t.Context(), id, operate.MessageCommand{})
				if err != nil && !errors.Is(err, errs.ErrConflict) && !errors.Is(err, errs.ErrInvalid) {
					t.Errorf("round %d: %v", round, err)
				}
			})
		}
		all.Wait()
	}
}

// awaitRetry returns when a message waits for a retry.
func (r *rig) awaitRetry(id string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		return unless(r.message(id).IsRetrying(), "message %s is not retrying", id)
	})
}

func TestAnImportGetsAFixInPlaceOfItsOriginal(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one), "name: spare\ndevices:\n- {name: store, type: queue}\n- {name: two, type: two}\n")
	r.script("one", failBad)
	ids := r.send("k", "1", "bad", "3")
	r.await(counts{Processed: 2, Errored: 1})
	fix := r.fix(ids[1], "2")
	r.await(counts{Processed: 3, Shelved: 1})

	export, err := r.q.Export(t.Context(), record.Filter{}, nil)
	r.must(err)
	var file bytes.Buffer
	r.must(export.WriteLines(t.Context(), &file))
	equal(t, "the lines that name the fix", strings.Count(file.String(), `"replaced_by":"`+fix+`"`), 1)
	imported, err := r.MustQueue(t, "spare", "store").Import(t.Context(), &file, "")
	r.must(err)
	equal(t, "the counts", imported, operate.Imported{Stored: 3, Skipped: 1})
	r.awaitCalls("two", 3)
	r.wantSeen("two", "1", "2", "3")
}

func TestAScanByPositionHasEachFixInItsPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", failBad)
	ids := r.send("k", "bad", "bad", "bad", "bad")
	r.await(counts{Errored: 4})
	third := r.fix(ids[2], "bad")
	first := r.fix(ids[0], "bad")
	r.await(counts{Errored: 4, Shelved: 2})
	again := r.fix(first, "bad")
	r.await(counts{Errored: 4, Shelved: 3})

	for state, want := range map[record.State][]string{
		"":             {ids[0], first, again, ids[1], ids[2], third, ids[3]},
		record.Errored: {again, ids[1], third, ids[3]},
	} {
		for limit := 1; limit <= len(want); limit++ {
			var all []record.Summary
			for after, more := int64(0), true; more; more = after != 0 {
				step, next, err := search.ScanByPosition(t.Context(), r.q.Loaded.DB, r.q.ID, record.Filter{State: state}, after, limit)
				r.must(err)
				all = append(all, step...)
				after = next
			}
			equalAll(t, fmt.Sprintf("the %q messages in steps of %d", state, limit), idsOf(all), want...)
		}
	}
}

func TestASecondFixIsToldThatTheFirstWasPurged(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", failBad)
	id := r.send("k", "bad")[0]
	r.await(counts{Errored: 1})
	fix := r.fix(id, "bad again")
	r.await(counts{Errored: 1, Shelved: 1})
	r.act(operate.BulkAction{Action: record.Purge, IDs: []string{fix}})

	_, err := r.q.Send(t.Context(), operate.Draft{CopyOf: id, Body: []byte("1")})
	if !errors.Is(err, errs.ErrConflict) || !strings.Contains(err.Error(), fix+", which has been purged") {
		t.Fatalf("the second fix gave %v", err)
	}
}

func TestAFixInASynchronousQueueIsStoredAndThenProcessed(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", failBad)
	id := r.send("k", "bad")[0]
	r.await(counts{Errored: 1})
	r.restart(channel("mode: synchronous", one))

	first := r.fix(id, "bad again")
	r.await(counts{Errored: 1, Shelved: 1})
	r.fix(first, "1")
	r.await(counts{Processed: 1, Shelved: 2})
	r.wantSeen("one", "bad", "bad again", "1")
}
