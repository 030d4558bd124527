package replay_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestReplaySaysThatASplitBeforeTheQueueIsNotReplayed(t *testing.T) {
	t.Parallel()
	const channel = `
name: batches
devices:
  - {name: in, type: tap}
  - {name: explode, type: split, items: .items}
  - {name: store, type: queue}
  - {name: wrap, type: transform, jq: '{line: .}'}
`
	tap := enginetest.NewTap()
	f := fixture{kinds: append(builtin.Kinds(), tap.Kind())}
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{channel}, Kinds: f.kinds})
	f.url = node.Setup.URL
	tap.Emit(t.Context(), enginetest.Message("1", "", `{"items": [1, 2]}`))
	enginetest.AwaitCounts(t, node.MustQueue(t, "batches", "store"), record.Counts{Processed: 2})

	wantGroups(t, f.report(t, channel).Notes)

	edited := f.report(t, strings.Replace(channel, ".items}", ".lines}", 1))
	wantGroups(t, edited.Notes, "2 store : the devices before the queue were not replayed, since only the parts that explode made are stored")
}
