// Package metrics gives an engine's readings to Prometheus.
package metrics

import (
	"context"
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/node"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// maxScrapes is how many scrapes are served at once. Each keeps every series in memory.
const maxScrapes = 4

// Handler serves the metrics of a node and of the process, from a registry of its own.
func Handler(n *node.Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{
		n,
		n.As(account.Viewer).Inspector,
	})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
}

// A collector builds its series for each scrape. So they use no memory between scrapes, and a removed channel's
// series disappear.
type collector struct {
	node      *node.Node
	inspector *inspect.Inspector
}

// Describe sends no descriptions, which allows the set of series to change.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c collector) Collect(out chan<- prometheus.Metric) {
	r := c.inspector.Readings(context.Background())
	options := c.node.Options()
	s := scrape(out)
	s.gauge("build_info", "Always 1. The labels identify the build and the node.", "version", "go_version", "node")(1, options.Build,
		runtime.Version(), options.Node)
	s.gauge("database_up", "Whether the database answered this scrape within 2s. If not, the metrics that come from it are missing.")(flag(r.DatabaseUp))
	s.pools(r.Pools)
	s.memory(c.node.Memory())
	s.traffic(r.Queues)
	s.stored(r.Queues)
	s.devices(r.Devices)
	s.health(r.Channels)
	if r.DatabaseUp {
		s.alerts(c.inspector)
	}
}

type scrape chan<- prometheus.Metric

// A family adds one series of a metric.
type family func(value float64, labels ...string)

func (s scrape) gauge(name, help string, labels ...string) family {
	return s.family(prometheus.GaugeValue, name, help, labels)
}

func (s scrape) counter(name, help string, labels ...string) family {
	return s.family(prometheus.CounterValue, name, help, labels)
}

func (s scrape) family(kind prometheus.ValueType, name, help string, labels []string) family {
	desc := prometheus.NewDesc("sluice_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		s <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (s scrape) pools(pools []telemetry.PoolUse) {
	inUse := s.gauge("database_connections_in_use", "The pool's connections that are in use.", "pool")
	open := s.gauge("database_connections_open", "The pool's connections, in use or idle.", "pool")
	most := s.gauge("database_connections_max", "The most connections that the pool opens.", "pool")
	for _, p := range pools {
		inUse(float64(p.InUse), p.Name)
		open(float64(p.Open), p.Name)
		most(float64(p.Max), p.Name)
	}
}

func (s scrape) memory(parts []budget.Stats) {
	used := s.gauge("memory_used_bytes", "The bytes in use in a part of the memory budget: intake, lanes, products or ahead.", "part")
	limit := s.gauge("memory_limit_bytes", "The size of a part of the memory budget.", "part")
	waiting := s.gauge("memory_waiting", "Sources, callers and lanes that wait for room in the memory budget.", "part")
	for _, p := range parts {
		used(float64(p.Used), p.Part)
		limit(float64(p.Limit), p.Part)
		waiting(float64(p.Waiting), p.Part)
	}
}

// traffic adds what this node has done in each queue.
func (s scrape) traffic(queues []inspect.QueueReading) {
	received := s.counter("queue_received_total", "Messages that this node has taken into the queue.", "channel", "queue")
	duplicates := s.counter("queue_duplicates_total",
		"Redeliveries that this node has dropped by their source id. A repeat found by dedup counts as received and filtered.", "channel",
		"queue")
	settled := s.counter("queue_settled_total",
		"Messages that this node has settled: processed, filtered or errored. A failure in a synchronous queue counts as errored.",
		"channel", "queue", "outcome")
	purged := s.counter("queue_purged_total", "Messages that this node has purged for being past their retention.", "channel", "queue")
	owned := s.gauge("queue_owned", "Whether this node owns the queue. A sum of 0 means that no node processes it.", "channel", "queue")
	for _, q := range queues {
		received(float64(q.Totals.Received.Load()), q.Channel, q.Name)
		duplicates(float64(q.Totals.Duplicates.Load()), q.Channel, q.Name)
		settled(float64(q.Totals.Processed.Load()), q.Channel, q.Name, string(record.Processed))
		settled(float64(q.Totals.Filtered.Load()), q.Channel, q.Name, string(record.Filtered))
		settled(float64(q.Totals.Errored.Load()), q.Channel, q.Name, string(record.Errored))
		purged(float64(q.Totals.Purged.Load()), q.Channel, q.Name)
		owned(flag(q.Owned), q.Channel, q.Name)
	}
}

// stored adds what the database says of each queue, which is the same on every node.
func (s scrape) stored(queues []inspect.QueueReading) {
	messages := s.gauge("queue_messages", "Messages now stored in the queue. The same on every node.", "channel", "queue", "state")
	bytes := s.gauge("queue_waiting_bytes", "The size of the bodies that are queued or delayed. The same on every node.", "channel", "queue")
	oldest := s.gauge("queue_oldest_waiting_seconds",
		"The longest wait of a queued message since its arrival, requeue or the end of its delay, or 0. The same on every node.",
		"channel", "queue")
	paused := s.gauge("queue_paused", "Whether the queue is paused or its channel stopped. The same on every node.", "channel", "queue")
	maintained := s.gauge("queue_last_maintenance_timestamp_seconds",
		"When retention was last applied to the queue. The same on every node.", "channel", "queue")
	for _, q := range queues {
		if q.Stored == nil {
			continue
		}
		for _, state := range record.States() {
			messages(float64(q.Stored.Counts.Of(state)), q.Channel, q.Name, string(state))
		}
		bytes(float64(q.Stored.Counts.Bytes), q.Channel, q.Name)
		oldest(q.Stored.OldestWaiting.Seconds(), q.Channel, q.Name)
		paused(flag(q.Stored.Paused), q.Channel, q.Name)
		if at := q.Stored.MaintainedAt; !at.IsZero() {
			maintained(float64(at.Unix()), q.Channel, q.Name)
		}
	}
}

// health adds the verdicts that the console shows.
func (s scrape) health(channels []inspect.ChannelStatus) {
	attention := s.gauge("channel_needs_attention", "Whether the overview lists the channel as needing attention. The same on every node.", "channel")
	stuck := s.gauge("queue_stuck", "Whether the queue is paused, blocked, full or late. The same on every node.", "channel", "queue")
	for _, c := range channels {
		attention(flag(c.NeedsAttention()), c.Name)
		for _, d := range c.Devices {
			if d.Queue != nil {
				stuck(flag(d.Queue.Health.IsStuck()), c.Name, d.Name)
			}
		}
	}
}

func (s scrape) devices(devices []inspect.DeviceReading) {
	healthy := s.gauge("device_healthy",
		"Whether the device is healthy. The same on every node. While the database is down, it is what this node has seen.", "channel", "device")
	results := s.counter("device_results_total",
		"The device's outcomes on this node: pass, filter, cancel, doubtful, fail or delay. "+
			"A source passes what is stored, and fails what is refused permanently.",
		"channel", "device", "outcome")
	latency := prometheus.NewDesc("sluice_device_call_duration_seconds",
		"How long the device's calls took on this node. The buckets go from 0.25ms to 66s, and a batch is one call.",
		[]string{"channel", "device"}, nil)
	for _, d := range devices {
		healthy(flag(d.Healthy), d.Channel, d.Name)
		for outcome, n := range d.Results {
			results(float64(n), d.Channel, d.Name, string(outcome))
		}
		if d.Latency != nil {
			calls, seconds, within := d.Latency.Read()
			s <- prometheus.MustNewConstHistogram(latency, calls, seconds, within, d.Channel, d.Name)
		}
	}
}
