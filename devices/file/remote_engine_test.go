package file

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/split"
	stored "github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/s3test"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestEachRowOfACutDownloadIsDeliveredOnceAndInOrder(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		var want []string
		for i := range 300 {
			want = append(want, fmt.Sprintf("%01000d", i))
		}
		p.put("in/rows", strings.Join(want, "\n"))
		var reads atomic.Int64
		if b, isS3 := p.(bucket); isS3 {
			b.Intercept(func(r *http.Request) s3test.Fault {
				if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/rows") && reads.Add(1) == 1 {
					return s3test.Fault{CutBodyAt: 100_500}
				}
				return s3test.Fault{}
			})
		} else {
			p.intercept(func(r request) fault {
				if r.transfer && reads.Add(1) == 4 {
					return cutAnswer
				}
				return noFault
			})
		}

		var mu sync.Mutex
		var got []string
		collect := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, string(m.Body()))
			return devices.Pass()
		})
		access := strings.ReplaceAll(strings.TrimSpace(p.Settings()), "\n", ", ")
		node := enginetest.Start(t, enginetest.Setup{
			Kinds: []devices.Kind{ReadKind(), split.Kind(), collect.Kind("collect")},
			Channels: []string{fmt.Sprintf(`name: c
devices:
  - {name: in, type: file-read, folder: '%s', settle: 0s, poll: 50ms, %s}
  - {name: rows, type: split, by: lines}
  - {name: q, type: queue}
  - {name: out, type: collect}`, p.URL("in"), access)},
		})
		enginetest.AwaitCounts(t, node.MustQueue(t, "c", "q"), stored.Counts{Processed: int64(len(want)) + 1})
		node.Stop()
		if !slices.Equal(got, want) || reads.Load() < 2 {
			t.Errorf("got %d rows after %d reads", len(got), reads.Load())
		}
	})
}
