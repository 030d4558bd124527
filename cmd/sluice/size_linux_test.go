package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// A feed stores messages in the queue orders/store, and processes none unless its settings say so.
type feed struct {
	*enginetest.Node
	b   *testing.B
	tap *enginetest.Tap
}

func newFeed(b *testing.B, s enginetest.Setup, queueSettings string) *feed {
	tap := enginetest.NewTap()
	s.Kinds = []devices.Kind{tap.Kind()}
	s.Channels = []string{"name: orders\ndevices:\n- {name: in, type: tap}\n- {name: store, type: queue, fields: {order_id: .order_id}, " + queueSettings + "}"}
	return &feed{Node: enginetest.Start(b, s), b: b, tap: tap}
}

// store stores the messages 0 to n-1, about 500 KB to a commit.
func (f *feed) store(n int, message func(i int) (key, body string)) {
	var batch []*devices.Message
	size := 0
	for i := range n {
		key, body := message(i)
		batch = append(batch, enginetest.Message(rand.Text(), key, body))
		size += len(body)
		if size > 500<<10 || i == n-1 {
			if err := f.tap.Emit(f.b.Context(), batch...)[0].Err; err != nil {
				f.b.Fatal(err)
			}
			batch = nil
			size = 0
		}
	}
}

// peakMB is the most memory that the process has had resident.
func (p *process) peakMB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		p.t.Fatal(err)
	}
	kb, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kb / 1024
}

// BenchmarkMemory starts the binary on a backlog, and reports its peak of
// resident memory by the time that it has processed all that it can.
func BenchmarkMemory(b *testing.B) {
	skipIfShort(b)
	const million = 1_000_000
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/stuck" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer partner.Close()
	parse := "type: filter, keep: .order_id >= 0"
	post := `type: http-send, url: "` + partner.URL + `/{{ $key }}"`
	small := func(i int) (string, string) { return fmt.Sprint(i % 10_000), enginetest.SampleBody(i) }
	scan := make([]byte, 5<<20)
	large := func(i int) (string, string) {
		_, _ = rand.Read(scan)
		return fmt.Sprint(i), fmt.Sprintf(`{"order_id":%d,"scan":"%x"}`, i, scan)
	}
	behindOne := func(i int) (string, string) {
		if i < million {
			return "stuck", enginetest.SampleBody(i)
		}
		return small(i)
	}
	for _, c := range []struct {
		name, queue, device string
		message             func(int) (key, body string)
		stored, processed   int
	}{
		{"1KB/batch", "mode: batch", parse, small, million, million},
		{"1KB/lanes", "concurrency: 64", parse, small, million, million},
		{"1KB/stuck-key", "concurrency: 8", post, behindOne, million + 1000, 1000},
		{"10MB/regular", "mode: regular", post, large, 100, 100},
		{"10MB/batch", "mode: batch", parse, large, 100, 100},
		{"10MB/lanes", "concurrency: 64", parse, large, 100, 100},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				f := newFeed(b, enginetest.Setup{}, "disabled: true")
				f.store(c.stored, c.message)
				f.Stop()
				began := time.Now()
				p := serve(b, fmt.Sprintf("name: orders\ndevices:\n- {name: store, type: queue, %s}\n- {name: out, %s}", c.queue, c.device), "--database-url", f.Setup.URL)
				for s := p.status(); s.Counts.Processed < c.processed; s = p.status() {
					time.Sleep(250 * time.Millisecond)
					if s.Counts.Errored > 0 || time.Since(began) > 10*time.Minute {
						b.Fatalf("the queue is %+v", s)
					}
				}
				b.ReportMetric(p.peakMB(), "peak-MB")
				b.ReportMetric(float64(time.Since(began)), "ns/op")
				p.kill()
			}
		})
	}
}

// BenchmarkSizeLevelsOff passes 2,000 messages a second through a queue with a
// retention of 10 seconds, on a server that vacuums as PostgreSQL does by
// default. It reports the database's size each minute.
func BenchmarkSizeLevelsOff(b *testing.B) {
	skipIfShort(b)
	const perSecond, minutes = 2000, 8
	for b.Loop() {
		s := enginetest.Setup{URL: pgtest.URL(b)}
		s.Options.Remember = 10 * time.Second
		f := newFeed(b, s, "mode: batch, retention: 10s")
		conn, err := pgx.Connect(b.Context(), s.URL)
		if err != nil {
			b.Fatal(err)
		}
		var sizes []float64
		var words []string
		for second, tick := 1, time.Tick(time.Second); second <= 60*minutes; second++ {
			<-tick
			f.store(perSecond, func(i int) (string, string) { return "", enginetest.SampleBody(second*perSecond + i) })
			if second%60 == 0 {
				var mb float64
				if err := conn.QueryRow(b.Context(), `SELECT pg_database_size(current_database()) / 1048576.0`).Scan(&mb); err != nil {
					b.Fatal(err)
				}
				sizes = append(sizes, mb)
				words = append(words, fmt.Sprintf("%.0f", mb))
			}
		}
		_ = conn.Close(context.Background())
		b.Log("MB after each minute:", strings.Join(words, " "))
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(sizes[minutes-1]/sizes[minutes/2-1], "end/halfway")
	}
}
