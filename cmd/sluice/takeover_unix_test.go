//go:build unix

package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
)

const (
	fleetQueues = 12
	// beatMarker is an argument of every beat: the interval of 10 seconds, in PostgreSQL's binary form.
	beatMarker = "\x00\x00\x00\x10\x00\x00\x00\x00\x00\x98\x96\x80"
	// The reason of fleetChannel's filter marks the commit that settles a message.
	fleetChannel = `
name: orders
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: "%s"}
  - {name: end, type: filter, keep: "false", reason: delivered already}
`
)

// A fleet is three servers on one database, each behind a proxy, and the partner that they deliver to.
type fleet struct {
	b                  *testing.B
	database, channels string
	servers            map[string]*server
	started            int
	// delivered has the time of each delivery, by its body.
	delivered sync.Map
}

type server struct {
	*process
	name  string
	proxy *enginetest.Proxy
}

func newFleet(b *testing.B) *fleet {
	f := &fleet{b: b, database: pgtest.URL(b), servers: map[string]*server{}}
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			f.delivered.LoadOrStore(string(body), time.Now())
		}
	}))
	b.Cleanup(partner.Close)
	f.channels = writeChannel(b, fmt.Sprintf(fleetChannel, partner.URL))
	for i := 1; i < fleetQueues; i++ {
		text := fmt.Appendf(nil, "name: idle-%d\ndevices: [{name: store, type: queue}]", i)
		if err := os.WriteFile(filepath.Join(f.channels, fmt.Sprint(i, ".yaml")), text, 0o600); err != nil {
			b.Fatal(err)
		}
	}
	for range 3 {
		f.join()
	}
	return f
}

// join starts a server, and returns how long after that the queues were spread evenly.
func (f *fleet) join() time.Duration {
	f.started++
	s, began := &server{name: fmt.Sprint("node-", f.started), proxy: enginetest.NewProxy(f.b, f.database)}, time.Now()
	s.process = start(f.b, nil, "serve", "--listen", "127.0.0.1:0", "--channels", f.channels, "--database-url", s.proxy.URL, "--node", s.name).awaitURL()
	f.servers[s.name] = s
	f.awaitEven()
	return time.Since(began)
}

func (f *fleet) any() *server { return slices.Collect(maps.Values(f.servers))[0] }

func (f *fleet) awaitEven() {
	enginetest.Eventually(f.b, func() error {
		var cluster struct{ Nodes []struct{ Queues []struct{} } }
		f.any().call(http.MethodGet, "/api/v1/nodes", "", &cluster)
		var shares []int
		for _, n := range cluster.Nodes {
			shares = append(shares, len(n.Queues))
		}
		if !slices.Equal(shares, slices.Repeat([]int{fleetQueues / len(f.servers)}, len(f.servers))) {
			return fmt.Errorf("the nodes own %v queues", shares)
		}
		return nil
	})
}

// takeOwner returns the owner of orders/store, which the fleet no longer counts on.
func (f *fleet) takeOwner() *server {
	var status struct{ Owner string }
	f.any().call(http.MethodGet, store, "", &status)
	defer delete(f.servers, status.Owner)
	return f.servers[status.Owner]
}

// deliver sends a new message through a sound server, and returns when the partner got it.
func (f *fleet) deliver() (at time.Time) {
	body := fmt.Sprint("after ", f.started)
	enginetest.Eventually(f.b, func() error {
		if status := f.any().call(http.MethodPost, store+"/messages", body, nil); status != http.StatusCreated {
			return fmt.Errorf("the message is refused with %d", status)
		}
		return nil
	})
	enginetest.Eventually(f.b, func() error {
		when, ok := f.delivered.Load(body)
		if at, _ = when.(time.Time); !ok {
			return fmt.Errorf("%q has not been delivered", body)
		}
		return nil
	})
	return at
}

// freezeWithin sends a message to the server, and freezes it in the middle of the first commit that holds marker.
func (s *server) freezeWithin(marker string) {
	cut := s.proxy.PartitionWithin(marker)
	go func() {
		if response, err := s.request(http.MethodPost, store+"/messages", "half sent"); err == nil {
			response.Body.Close()
		}
	}()
	<-cut
	s.signal(syscall.SIGSTOP)
}

// BenchmarkTakeover measures the time from a fault of a queue's owner until
// another node has delivered a message that was sent after the fault.
func BenchmarkTakeover(b *testing.B) {
	for _, c := range []struct {
		name  string
		fault func(*server)
	}{
		{"kill", func(s *server) { s.signal(syscall.SIGKILL) }},
		{"freeze", func(s *server) { s.signal(syscall.SIGSTOP) }},
		{"partition", func(s *server) { s.proxy.Partition() }},
		{"freeze-in-store", func(s *server) { s.freezeWithin("half sent") }},
		{"freeze-in-settle", func(s *server) { s.freezeWithin("delivered already") }},
		{"freeze-in-beat", func(s *server) {
			<-s.proxy.PartitionWithin(beatMarker)
			s.signal(syscall.SIGSTOP)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newFleet(b)
			var waits []time.Duration
			for b.Loop() {
				owner := f.takeOwner()
				c.fault(owner)
				began := time.Now()
				waits = append(waits, f.deliver().Sub(began))
				owner.kill()
				owner.proxy.Heal()
				f.join()
			}
			reportWaits(b, "", waits)
		})
	}
}

// BenchmarkSpreading measures the time from a node's SIGTERM, and from a new
// node's start, until every node owns the same number of queues.
func BenchmarkSpreading(b *testing.B) {
	f := newFleet(b)
	var leaves, joins []time.Duration
	for b.Loop() {
		leaver, began := f.takeOwner(), time.Now()
		leaver.signal(syscall.SIGTERM)
		f.awaitEven()
		leaves, joins = append(leaves, time.Since(began)), append(joins, f.join())
	}
	reportWaits(b, "leave-", leaves)
	reportWaits(b, "join-", joins)
}

func reportWaits(b *testing.B, prefix string, waits []time.Duration) {
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits[len(waits)/2].Seconds(), prefix+"median-s")
	b.ReportMetric(slices.Max(waits).Seconds(), prefix+"worst-s")
}
