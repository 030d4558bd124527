package sqs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// The visibility time-out is 10 minutes, so a message that was left hidden would block its group.
func TestPauseAndReloadOfAScaledListenerLoseAndReorderNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "synchronous"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			q := newDistantQueue(t, true)
			var mu sync.Mutex
			got := map[string][]string{}
			work := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
				mu.Lock()
				defer mu.Unlock()
				got[m.Key] = append(got[m.Key], string(m.Body()))
				if count := m.Meta["sqs_receive_count"].Data; count != "1" && mode == "regular" {
					t.Errorf("%s was received %s times", m.Body(), count)
				}
				return devices.Pass()
			})
			file := func(visibility string) string {
				return fmt.Sprintf(`
name: c
devices:
  - {name: in, type: sqs-listen, queue: %q, endpoint: %q, wait: 1s, max_messages: 2, visibility: %s}
  - {name: q, type: queue, mode: %s, concurrency: 8}
  - {name: work, type: work}`, q.url, q.URL, visibility, mode)
			}
			node := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{ListenKind(), work.Kind("work")}, Channels: []string{file("10m")}})

			q.awaitReceives(3)
			if err := node.PauseSource(t.Context(), "c", "test", ""); err != nil {
				t.Fatal(err)
			}
			eventually(t, "the pause has ended all receives", func() bool { return q.open.Load() == 0 })
			if err := node.ResumeSource(t.Context(), "c"); err != nil {
				t.Fatal(err)
			}
			q.awaitReceives(3)
			node.Rewrite(file("11m"))
			if _, err := node.Reload(t.Context()); err != nil {
				t.Fatal(err)
			}

			enginetest.AwaitCounts(t, node.MustQueue(t, "c", "q"), record.Counts{Processed: int64(q.total)})
			awaitEmpty(t, q.server, q.url)
			mu.Lock()
			defer mu.Unlock()
			if !maps.EqualFunc(got, q.sent, slices.Equal) {
				t.Errorf("by key, got %v", got)
			}
		})
	}
}
