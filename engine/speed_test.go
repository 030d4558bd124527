package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/enginetest"
)

// BenchmarkRegularAgainstBareCommits drains a backlog in strict order, with a
// commit for each message, in turns with bare one-row commits on the same
// server. It reports the medians of the rounds.
func BenchmarkRegularAgainstBareCommits(b *testing.B) {
	const n = 5000
	var left atomic.Int64
	drained, tap := make(chan struct{}, 1), enginetest.NewTap()
	sink := enginetest.Script(func(context.Context, *devices.Message) devices.Result {
		if left.Add(-1) == 0 {
			drained <- struct{}{}
		}
		return devices.Pass()
	})
	node := enginetest.Start(b, enginetest.Setup{Channels: []string{channel("", one)}, Kinds: []devices.Kind{tap.Kind(), sink.Kind("one")}})
	q, ctx := node.MustQueue(b, "c", "q"), b.Context()
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	conn, err := pgx.Connect(ctx, node.Setup.URL)
	must(err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `CREATE TABLE bare (n bigint)`)
	must(err)

	var bare, ours, ratios []float64
	for b.Loop() {
		must(q.Pause(ctx, "benchmark", ""))
		messages := make([]*devices.Message, n)
		for i := range messages {
			messages[i] = enginetest.Message(fmt.Sprint(rand.Uint64()), "", enginetest.SampleBody(i))
		}
		for part := range slices.Chunk(messages, 500) {
			must(tap.Emit(ctx, part...)[0].Err)
		}

		began := time.Now()
		for i := range n {
			_, err := conn.Exec(context.Background(), `INSERT INTO bare VALUES ($1)`, i)
			must(err)
		}
		bare = append(bare, n/time.Since(began).Seconds())

		left.Store(n)
		began = time.Now()
		must(q.Resume(ctx))
		<-drained
		ours = append(ours, n/time.Since(began).Seconds())
		ratios = append(ratios, ours[len(ours)-1]/bare[len(bare)-1])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bare), "bare-commits/s")
	b.ReportMetric(median(ours), "messages/s")
	b.ReportMetric(median(ratios), "ratio")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
