package engine_test

import (
	"context"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func TestErasingTakesTheMetadataThatAnEarlierStageWrote(t *testing.T) {
	t.Parallel()
	const erases = "delete_body_on: [processed, filtered]"
	r := newRig(t, channel(erases, one, "- {name: next, type: queue, dedup: {key: length}, "+erases+"}\n"))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetMeta("copy", devices.Text(string(m.Body())))
		return devices.Pass()
	})
	r.send("", "private 1", "private 2")
	r.awaitAt("c/next", counts{Processed: 1, Filtered: 1})
	equalAll(t, "the tables with a body", r.tablesHolding("private"))
}
