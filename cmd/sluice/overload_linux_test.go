package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// serveMany starts a server for the channels c0 to c(n-1), of which devicesOf gives the lists.
func serveMany(b *testing.B, n int, devicesOf func(i int) string, args ...string) *process {
	dir := b.TempDir()
	for i := range n {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("c%d.yaml", i)), fmt.Appendf(nil, "name: c%d\ndevices:\n%s", i, devicesOf(i)), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	return start(b, nil, append([]string{"serve", "--listen", "127.0.0.1:0", "--channels", dir}, args...)...).awaitURL()
}

// slowPartner answers each request after a time.
func slowPartner(b *testing.B, wait time.Duration) (url string) {
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(wait)
	}))
	b.Cleanup(partner.Close)
	return partner.URL
}

// cpuTime is what the process has used, in user and system mode, to the kernel's tick of 10 ms.
func (p *process) cpuTime() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		p.t.Fatal(err)
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// BenchmarkIdleChannels runs 200 channels that end in http-send and get no
// message: 100 listen to SQS, 50 have a timer, and 50 begin with their queue.
func BenchmarkIdleChannels(b *testing.B) {
	skipIfShort(b)
	const settle, watch = 10 * time.Second, 30 * time.Second
	sqs := start(b, nil, "local-sqs", "--listen", "127.0.0.1:0").awaitURL()
	partner := slowPartner(b, 0)
	for i := range 100 {
		request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, sqs.url, strings.NewReader(fmt.Sprintf(`{"QueueName":"q%d"}`, i)))
		request.Header = http.Header{"X-Amz-Target": {"AmazonSQS.CreateQueue"}, "Content-Type": {"application/x-amz-json-1.0"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.StatusCode != http.StatusOK {
			b.Fatal(response, err)
		}
		_ = response.Body.Close()
	}
	for b.Loop() {
		p := serveMany(b, 200, func(i int) (source string) {
			if i < 100 {
				source = fmt.Sprintf("- {name: in, type: sqs-listen, queue: q%d, endpoint: %q}\n", i, sqs.url)
			} else if i < 150 {
				source = "- {name: in, type: timer, cron: 0 0 1 1 *}\n"
			}
			return source + "- {name: store, type: queue, fields: {id: .id}}\n- {name: paid, type: filter, keep: .paid}\n" +
				fmt.Sprintf("- {name: out, type: http-send, url: %q}\n", partner)
		}, "--database-url", pgtest.URL(b))
		time.Sleep(settle)
		before := p.cpuTime()
		time.Sleep(watch)
		b.ReportMetric(100*float64(p.cpuTime()-before)/float64(watch), "%core")
		b.ReportMetric(p.peakMB(), "peak-MB")
		b.ReportMetric(0, "ns/op")
		if log := p.stderr.String(); strings.Contains(log, "unhealthy") {
			b.Fatal(log)
		}
		p.kill()
	}
}

// BenchmarkBudget drains 20 queues, each with a backlog of five bodies of 10 MB, to a partner that takes 200 ms.
func BenchmarkBudget(b *testing.B) {
	skipIfShort(b)
	const queues, each = 20, 5
	partner := slowPartner(b, 200*time.Millisecond)
	body := make([]byte, 10<<20)
	_, _ = rand.Read(body)
	for _, budget := range []string{"64MB", "256MB", "16GB"} {
		b.Run(budget, func(b *testing.B) {
			for b.Loop() {
				url := pgtest.URL(b)
				p := serveMany(b, queues, func(int) string { return "- {name: store, type: queue, disabled: true}\n" }, "--database-url", url)
				for i := range queues * each {
					if status := p.call(http.MethodPost, fmt.Sprintf("/api/v1/channels/c%d/queues/store/messages", i%queues), string(body), nil); status != http.StatusCreated {
						b.Fatal(status)
					}
				}
				p.kill()
				began := time.Now()
				p = serveMany(b, queues, func(int) string {
					return fmt.Sprintf("- {name: store, type: queue, concurrency: 4}\n- {name: out, type: http-send, url: %q}\n", partner)
				}, "--database-url", url, "--memory-budget", budget)
				for i := range queues {
					enginetest.Eventually(b, func() error {
						var s queueStatus
						p.call(http.MethodGet, fmt.Sprintf("/api/v1/channels/c%d/queues/store", i), "", &s)
						if s.Counts.Processed < each {
							return fmt.Errorf("the queue of c%d is %+v", i, s)
						}
						return nil
					})
				}
				b.ReportMetric(p.peakMB(), "peak-MB")
				b.ReportMetric(float64(time.Since(began)), "ns/op")
				p.kill()
			}
		})
	}
}

// BenchmarkConsoleUnderLoad gives the median time of pages while 200 callers
// enqueue as fast as they can, as a multiple of that with no callers.
func BenchmarkConsoleUnderLoad(b *testing.B) {
	skipIfShort(b)
	const callers, rounds = 200, 100
	p := serve(b, "name: orders\ndevices:\n- {name: store, type: queue, mode: batch}\n", "--database-url", pgtest.URL(b))
	pages := map[string]string{"readyz": "/readyz", "overview": "/", "queue": "/channels/orders/queues/store"}
	measure := func() map[string]float64 {
		medians := map[string]float64{}
		for name, path := range pages {
			times := make([]time.Duration, rounds)
			for i := range times {
				began := time.Now()
				if status := p.call(http.MethodGet, path, "", nil); status != http.StatusOK {
					b.Fatal(path, status)
				}
				times[i] = time.Since(began)
			}
			slices.Sort(times)
			medians[name] = times[rounds/2].Seconds() * 1000
		}
		return medians
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	body := enginetest.SampleBody(1)
	for range 100 {
		p.call(http.MethodPost, store+"/messages", body, nil)
	}
	for b.Loop() {
		idle := measure()
		flooding, stop := context.WithCancel(b.Context())
		var stored atomic.Int64
		var flood sync.WaitGroup
		for range callers {
			flood.Go(func() {
				for flooding.Err() == nil {
					request, _ := http.NewRequestWithContext(flooding, http.MethodPost, p.url+store+"/messages", strings.NewReader(body))
					request.Header.Set("Authorization", "Bearer "+token)
					if response, err := client.Do(request); err == nil {
						_, _ = io.Copy(io.Discard, response.Body)
						_ = response.Body.Close()
						if response.StatusCode == http.StatusCreated {
							stored.Add(1)
						}
					}
				}
			})
		}
		began := time.Now()
		time.Sleep(time.Second)
		for name, ms := range measure() {
			b.ReportMetric(ms, name+"-ms")
			b.ReportMetric(ms/idle[name], name+"-ratio")
		}
		b.ReportMetric(float64(stored.Load())/time.Since(began).Seconds(), "stored/s")
		b.ReportMetric(0, "ns/op")
		stop()
		flood.Wait()
	}
}
