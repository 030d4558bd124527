package engine_test

import (
	"context"
	"encoding/hex"
	"io"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestALargeFileWithOneErrorIsNeverShownAsProcessed(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: processes thousands of messages")
	}
	t.Parallel()
	const parts = 1200
	text := strings.Repeat("good\n", parts-1) + "bad\n"
	for name, c := range map[string]struct{ next, failsIn string }{
		"a part fails":                  {"", "q"},
		"a part fails in a later queue": {"- {name: later, type: queue, mode: batch}\n", "later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := withPreQueue(channel("mode: batch", c.next, one), "- {name: lines, type: split, by: lines}\n")
			r := newRigWith(t, enginetest.Setup{Channels: []string{file}, Kinds: builtin.Kinds()})
			r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
				if string(m.Body()) == "bad" {
					return devices.Fail(devices.Permanent(io.EOF))
				}
				return devices.Pass()
			})
			r.emit(asFile("orders.txt", text))
			r.q = r.MustQueue(t, "c", c.failsIn)
			r.await(counts{Processed: parts - 1 + int64(len(r.sqlColumn(`SELECT id::text FROM sluice.message m WHERE body IS NULL AND queue_id =
				(SELECT id FROM sluice.queue WHERE name = '`+c.failsIn+`')`))), Errored: 1})
			files, err := r.MustQueue(t, "c", "q").Files(t.Context(), 1)
			r.must(err)
			wantTone := func(want record.State) {
				t.Helper()
				for _, focus := range [][]int64{nil, {files[0].Message}} {
					trace, err := r.Trace(t.Context(), hex.EncodeToString(files[0].TraceID[:]), focus...)
					r.must(err)
					if trace.Tone() != want {
						t.Errorf("with the focus %v the tone is %s, want %s: %s", focus, trace.Tone(), want, trace.Where)
					}
				}
			}
			wantTone(record.Errored)
			r.act(operate.BulkAction{Action: record.Shelve, Filter: &record.Filter{State: record.Errored}})
			wantTone(record.Shelved)
			if c.next == "" {
				r.act(operate.BulkAction{Action: record.Purge, Filter: &record.Filter{State: record.Shelved}})
				wantTone(record.Delayed)
			}
		})
	}
}
