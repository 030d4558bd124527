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

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const (
	clusterQueues = 12
	// heartbeatMarker is an argument of every heartbeat: the interval of 10 seconds, in PostgreSQL's binary form.
	heartbeatMarker = "\x00\x00\x00\x10\x00\x00\x00\x00\x00\x98\x96\x80"
	// The reason of clusterChannel's filter marks the commit that settles a message.
	clusterChannel = `
name: orders
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: "%s"}
  - {name: end, type: filter, keep: "false", reason: delivered already}
`
)

// A testCluster is three servers on one database, each behind a proxy, and the partner that they deliver to.
type testCluster struct {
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

func newTestCluster(b *testing.B) *testCluster {
	cluster := &testCluster{b: b, database: pgtest.URL(b), servers: map[string]*server{}}
	partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			cluster.delivered.LoadOrStore(string(body), time.Now())
		}
	}))
	b.Cleanup(partner.Close)
	cluster.channels = writeChannel(b, fmt.Sprintf(clusterChannel, partner.URL))
	for i := 1; i < clusterQueues; i++ {
		text := fmt.Appendf(nil, "name: idle-%d\ndevices: [{name: store, type: queue}]", i)
		if err := os.WriteFile(filepath.Join(cluster.channels, fmt.Sprint(i, ".yaml")), text, 0o600); err != nil {
			b.Fatal(err)
		}
	}
	for range 3 {
		cluster.join()
	}
	return cluster
}

// join starts a server, and returns how long after that the queues were spread evenly.
func (cluster *testCluster) join() time.Duration {
	cluster.started++
	s := &server{name: fmt.Sprint("node-", cluster.started), proxy: enginetest.NewProxy(cluster.b, cluster.database)}
	began := time.Now()
	s.process = start(cluster.b, nil, "serve", "--listen", "127.0.0.1:0", "--channels", cluster.channels, "--database-url", s.proxy.URL, "--node", s.name).awaitURL()
	cluster.servers[s.name] = s
	cluster.awaitEven()
	return time.Since(began)
}

func (cluster *testCluster) any() *server { return slices.Collect(maps.Values(cluster.servers))[0] }

func (cluster *testCluster) awaitEven() {
	enginetest.Eventually(cluster.b, func() error {
		var list struct{ Nodes []struct{ Queues []struct{} } }
		cluster.any().call(http.MethodGet, "/api/v1/nodes", "", &list)
		var shares []int
		for _, n := range list.Nodes {
			shares = append(shares, len(n.Queues))
		}
		if !slices.Equal(shares, slices.Repeat([]int{clusterQueues / len(cluster.servers)}, len(cluster.servers))) {
			return fmt.Errorf("the nodes own %v queues", shares)
		}
		return nil
	})
}

// takeOwner returns the owner of orders/store, and removes it from the cluster.
func (cluster *testCluster) takeOwner() *server {
	var status struct{ Owner string }
	cluster.any().call(http.MethodGet, store, "", &status)
	defer delete(cluster.servers, status.Owner)
	return cluster.servers[status.Owner]
}

// deliver sends a new message through a healthy server, and returns when the partner got it.
func (cluster *testCluster) deliver() (at time.Time) {
	body := fmt.Sprint("after ", cluster.started)
	enginetest.Eventually(cluster.b, func() error {
		if status := cluster.any().call(http.MethodPost, store+"/messages", body, nil); status != http.StatusCreated {
			return fmt.Errorf("the message is refused with %d", status)
		}
		return nil
	})
	enginetest.Eventually(cluster.b, func() error {
		when, ok := cluster.delivered.Load(body)
		at, _ = when.(time.Time)
		if !ok {
			return fmt.Errorf("%q has not been delivered", body)
		}
		return nil
	})
	return at
}

// freezeWithin sends a message to the server, and freezes it in the middle of the first commit that contains marker.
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
	skipIfShort(b)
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
			<-s.proxy.PartitionWithin(heartbeatMarker)
			s.signal(syscall.SIGSTOP)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			cluster := newTestCluster(b)
			var waits []time.Duration
			for b.Loop() {
				owner := cluster.takeOwner()
				c.fault(owner)
				began := time.Now()
				waits = append(waits, cluster.deliver().Sub(began))
				owner.kill()
				owner.proxy.Heal()
				cluster.join()
			}
			reportWaits(b, "", waits)
		})
	}
}

// BenchmarkSpreading measures the time from a node's SIGTERM, and from a new
// node's start, until every node owns the same number of queues.
func BenchmarkSpreading(b *testing.B) {
	skipIfShort(b)
	cluster := newTestCluster(b)
	var leaves, joins []time.Duration
	for b.Loop() {
		leaver := cluster.takeOwner()
		began := time.Now()
		leaver.signal(syscall.SIGTERM)
		cluster.awaitEven()
		leaves = append(leaves, time.Since(began))
		joins = append(joins, cluster.join())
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
