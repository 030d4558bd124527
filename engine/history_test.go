package engine_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
)

// wantKept checks a message's steps, and what can be seen of the body as it left.
func (r *rig) wantKept(id, steps, final string, cut bool) {
	r.t.Helper()
	m := r.message(id)
	equal(r.t, "the history", strings.Join(historyOf(m), " "), steps)
	equal(r.t, "the final body", r.body(id, true), final)
	equal(r.t, "cut", m.Cut, cut)
	equal(r.t, "the final size", int(m.FinalSize), len(r.body(id, false)))
}

func TestHistoryKeepsWhatItsSettingSays(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for _, c := range []struct{ history, passed, failed, requeued string }{
		{"all", "one:pass two:pass", "one:pass two:fail", "one:pass two:fail :requeue two:pass"},
		{"errors", "", "one:pass two:fail", "one:pass two:fail :requeue two:pass"},
		{"none", "", "", ""},
	} {
		t.Run(c.history, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("history: "+c.history, one, two))
			wantSettled := func(id, steps, final string) {
				t.Helper()
				if steps == "" {
					final = ""
				}
				r.wantKept(id, steps, final, steps == "")
			}
			r.script("one", uppercaseBody)
			r.answer("two", devices.Fail(errors.New("rejected")), "BAD")
			ids := r.send("", "good", "bad")
			r.await(counts{Processed: 1, Errored: 1})
			wantSettled(ids[0], c.passed, "GOOD")
			r.wantKept(ids[1], c.failed, "BAD", false)
			equal(t, "the reason", r.message(ids[1]).Reason, "rejected")

			r.script("two", nil)
			r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[1:]})
			r.await(counts{Processed: 2})
			wantSettled(ids[1], c.requeued, "BAD")
			r.wantSeen("one", "good", "bad")
			r.wantSeen("two", "GOOD", "BAD", "BAD")
		})
	}
}

func TestHistoryOfErrorsShowsAWaitAndDropsItAfterwards(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	r := newRig(t, channel("history: errors", one, two))
	r.script("one", uppercaseBody)
	r.answer("two", devices.Cancel(errors.New("down")))
	id := r.send("", "a")[0]
	r.awaitCalls("two", 2)
	r.wantKept(id, "one:pass two:cancel", "A", false)
	r.script("two", nil)
	r.await(counts{Processed: 1})
	r.wantKept(id, "", "", true)
}

func TestHistoryMaxBytesCutsOnlyWhatIsViewed(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("history_max_bytes: 4B", one, two, "- {name: next, type: queue}\n"))
	r.script("one", uppercaseBody)
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		m.Record(devices.Exchange{Status: "200 OK", Reply: m.Body()})
		if m.Attempt == 1 && string(m.Body()) == "REJECTED" {
			return devices.Fail(errors.New("no"))
		}
		return devices.Pass()
	})
	ids := r.send("", "fits", "longer", "rejected")
	r.await(counts{Processed: 2, Errored: 1})
	r.wantKept(ids[0], "one:pass two:pass next:pass", "FITS", false)
	r.wantKept(ids[1], "one:pass two:pass next:pass", "LONG", true)
	r.wantKept(ids[2], "one:pass two:fail", "REJECTED", false)
	got, want := *r.message(ids[1]).History[1].Exchange, record.Exchange{Status: "200 OK", Reply: "LONG", Cut: true}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the reply is %+v, want %+v", got, want)
	}

	r.restart()
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[1:]})
	r.await(counts{Processed: 3})
	r.wantSeen("two", "FITS", "LONGER", "REJECTED", "LONGER", "REJECTED")
	equalAll(t, "what was handed over", r.bodiesIn("c/next"), "FITS", "LONGER", "LONGER", "REJECTED")
}
