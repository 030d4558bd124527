// Package metrics gives an engine's readings to Prometheus.
package metrics

import (
	"context"
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// maxScrapes is how many scrapes are served at once. Each holds every series in memory.
const maxScrapes = 4

// Handler serves the metrics of e and of the process, from a registry of its own.
func Handler(e *engine.Engine) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{e})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
}

// A collector makes its series anew for each scrape. So none takes memory in
// between, and those of a channel go when it does.
type collector struct{ engine *engine.Engine }

// Describe announces nothing, which lets the series vary.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c collector) Collect(out chan<- prometheus.Metric) {
	r, options := c.engine.Readings(context.Background()), c.engine.Options()
	s := scrape(out)
	s.gauge("build_info", "Always 1. The labels say what runs.", "version", "go_version", "node")(1, options.Build, runtime.Version(), options.Node)
	s.gauge("database_up", "Whether the database answered this scrape.")(flag(r.DatabaseUp))
	s.pools(r.Pools)
	s.memory(c.engine.Memory())
	s.traffic(r.Queues)
	s.stored(r.Queues)
	s.devices(r.Devices)
	if r.DatabaseUp {
		s.alerts(c.engine)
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

func (s scrape) pools(pools []repository.PoolUse) {
	inUse := s.gauge("database_connections_in_use", "The pool's connections that are at work.", "pool")
	open := s.gauge("database_connections_open", "The pool's connections, at work or idle.", "pool")
	most := s.gauge("database_connections_max", "The most connections that the pool opens.", "pool")
	for _, p := range pools {
		inUse(float64(p.InUse), p.Name)
		open(float64(p.Open), p.Name)
		most(float64(p.Max), p.Name)
	}
}

func (s scrape) memory(parts []engine.MemoryUse) {
	used := s.gauge("memory_used_bytes", "The bodies that count against a part of the memory budget.", "part")
	limit := s.gauge("memory_limit_bytes", "The size of a part of the memory budget.", "part")
	waiting := s.gauge("memory_waiting", "Sources, callers and lanes that wait for room in the memory budget.", "part")
	for _, p := range parts {
		used(float64(p.Used), p.Part)
		limit(float64(p.Limit), p.Part)
		waiting(float64(p.Waiting), p.Part)
	}
}

// traffic adds what this node has done in each queue.
func (s scrape) traffic(queues []engine.QueueReading) {
	received := s.counter("queue_received_total", "Messages that this node has taken into the queue.", "channel", "queue")
	duplicates := s.counter("queue_duplicates_total", "Redeliveries that this node has dropped by their source id.", "channel", "queue")
	settled := s.counter("queue_settled_total", "Messages that this node has settled.", "channel", "queue", "outcome")
	purged := s.counter("queue_purged_total", "Messages that this node has purged for being past their retention.", "channel", "queue")
	owned := s.gauge("queue_owned", "Whether this node dispatches the queue.", "channel", "queue")
	for _, q := range queues {
		received(float64(q.Totals.Received.Load()), q.Channel, q.Name)
		duplicates(float64(q.Totals.Duplicates.Load()), q.Channel, q.Name)
		settled(float64(q.Totals.Processed.Load()), q.Channel, q.Name, string(repository.Processed))
		settled(float64(q.Totals.Filtered.Load()), q.Channel, q.Name, string(repository.Filtered))
		settled(float64(q.Totals.Errored.Load()), q.Channel, q.Name, string(repository.Errored))
		purged(float64(q.Totals.Purged.Load()), q.Channel, q.Name)
		owned(flag(q.Owned), q.Channel, q.Name)
	}
}

// stored adds what the database says of each queue, which is the same on every node.
func (s scrape) stored(queues []engine.QueueReading) {
	messages := s.gauge("queue_messages", "Messages now stored in the queue.", "channel", "queue", "state")
	bytes := s.gauge("queue_waiting_bytes", "The size of the bodies that are queued or delayed.", "channel", "queue")
	oldest := s.gauge("queue_oldest_waiting_seconds", "How long ago the first queued message was received, or 0.", "channel", "queue")
	paused := s.gauge("queue_paused", "Whether the queue is paused or its channel stopped.", "channel", "queue")
	maintained := s.gauge("queue_last_maintenance_timestamp_seconds", "When retention was last applied to the queue.", "channel", "queue")
	for _, q := range queues {
		if q.Stored == nil {
			continue
		}
		for _, state := range repository.States() {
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

func (s scrape) devices(devices []engine.DeviceReading) {
	healthy := s.gauge("device_healthy", "Whether the device can work on this node.", "channel", "device")
	results := s.counter("device_results_total", "What the device has said of messages on this node.", "channel", "device", "outcome")
	latency := prometheus.NewDesc("sluice_device_call_duration_seconds", "How long the device's calls took on this node.", []string{"channel", "device"}, nil)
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
