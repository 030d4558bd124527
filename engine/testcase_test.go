package engine_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestACaseOfAMessageSkippedInAnOutageExpectsNoError(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Result{Outcome: devices.Cancelled, Reason: "no route"})
	id := r.send("", "m")[0]
	enginetest.Eventually(t, func() error {
		_, err := r.Skip(t.Context(), id, operate.MessageCommand{By: "admin"})
		return err
	})
	r.await(counts{Shelved: 1})
	saved, err := r.TestCase(t.Context(), id)
	r.must(err)
	text := string(saved.Text)
	if !strings.Contains(text, "An operator or the queue itself ended message "+id) || strings.Contains(text, "errored") {
		t.Fatalf("the case is\n%s", text)
	}
}
