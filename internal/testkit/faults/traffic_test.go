//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// A feed is how a channel gets its messages.
type feed int

const (
	bySQS feed = iota
	byBatches
	byPosts
	byMLLP
)

// A route is a channel, with the records of its producer and of its destination.
type route struct {
	feed feed
	// A route has a percentage of the run's messages, or so many for each second of its duration.
	percent, perSecond int
	// perCall is how many messages one call brings to a route that is fed by batches.
	perCall int
	// queues has the settings of each queue, in the channel's order.
	queues []string
	// ahead and behind are the settings of a device before the first queue and after the last, if there is one.
	ahead, behind     string
	payload           func(message int) payload
	sqsName, queueURL string
	// hasBad says that the destination always fails some messages.
	hasBad bool

	mu sync.Mutex
	Flow
	delivered []bool
	partner
	// ackFaults counts how often the receiver of MLLP has caused each fault.
	ackFaults [ackFaultCount]int
	// revision is that of the channel's file, and newest the highest that a delivery has shown.
	revision, newest int
	renaming
}

// routes leaves the channels with costly messages out of a soak, whose load must be steady.
func routes(s settings) []*route {
	plain := []*route{
		{Flow: Flow{Name: "strict", Keys: 1, Run: 10, InFlight: 1}, feed: bySQS, percent: 3, payload: small, queues: []string{"mode: regular"}},
		{Flow: Flow{Name: "lanes", Keys: 32, Run: 10, InFlight: 16}, feed: bySQS, percent: 20, payload: small, queues: []string{"concurrency: 16"}},
		{Flow: Flow{Name: "batch", Keys: 16, Run: 1, InFlight: 2 * 50}, feed: byBatches, percent: 60, perCall: batchSize, payload: padded,
			queues: []string{"mode: batch, concurrency: 2, batch: {max_count: 50}"}},
		{Flow: Flow{Name: "handover", Keys: 64, Run: 1, InFlight: 16}, feed: byBatches, percent: 14, perCall: batchSize, payload: padded,
			queues: []string{"mode: batch", "concurrency: 16"}},
		{Flow: Flow{Name: "sync-sqs", Keys: 8, Run: 10, InFlight: 4, Synchronous: true}, feed: bySQS, percent: 2, payload: small,
			queues: []string{"mode: synchronous, concurrency: 4"}},
		// Only a resend by the producer can repeat a message here, so faults allow for none.
		{Flow: Flow{Name: "sync-api", Keys: 4, Run: 1, Synchronous: true}, feed: byPosts, percent: 1, payload: small,
			queues: []string{"mode: synchronous, concurrency: 4"}},
	}
	if s.soak {
		return plain
	}
	// One call's bodies expand to more than the memory budget, or in a longer run to more than the cap.
	megabytes := 6
	if s.duration > shortRun {
		megabytes = 22
	}
	expanding := func(message int) payload { return compressed(message, megabytes) }
	return append(plain, []*route{
		{Flow: Flow{Name: "poison-jq", Keys: 2, Run: 1, InFlight: 10}, feed: byBatches, perSecond: 3, perCall: 10, payload: sometimesPoison,
			queues: []string{"mode: batch, batch: {max_count: 10}"}, behind: costlyFilter},
		{Flow: Flow{Name: "poison-script", Keys: 4, Run: 10, InFlight: 4}, feed: bySQS, perSecond: 2, payload: sometimesPoison,
			queues: []string{"concurrency: 4"}, behind: costlyScript},
		{Flow: Flow{Name: "poison-intake", Keys: 4, Run: 10, InFlight: 4}, feed: bySQS, perSecond: 2, payload: sometimesPoison,
			ahead: costlyFilter, queues: []string{"concurrency: 4"}},
		{Flow: Flow{Name: "expand", Keys: 8, Run: 1, InFlight: 50}, feed: byBatches, perSecond: 10, perCall: batchSize, payload: expanding,
			queues: []string{"mode: batch, batch: {max_count: 50}"}, behind: "type: codec, decode: gzip"},
		{Flow: Flow{Name: "large", Keys: 4, Run: 1, InFlight: 4}, feed: byBatches, perSecond: 2, perCall: 4, payload: large,
			queues: []string{"mode: batch", "concurrency: 4"}},
		{Flow: Flow{Name: "bad-strict", Keys: 1, Run: 1, InFlight: 1}, feed: byBatches, perSecond: 3, perCall: 4, payload: small, hasBad: true,
			queues: []string{"mode: regular"}},
		{Flow: Flow{Name: "bad-lanes", Keys: 4, Run: 1, InFlight: 4}, feed: byBatches, perSecond: 3, perCall: 4, payload: small, hasBad: true,
			queues: []string{"concurrency: 4"}},
		{Flow: Flow{Name: "bad-batch", Keys: 1, Run: 1, InFlight: 10}, feed: byBatches, perSecond: 3, perCall: 4, payload: small, hasBad: true,
			queues: []string{"mode: batch, batch: {max_count: 10}"}},
		{Flow: Flow{Name: "mllp", Keys: mllpKeys, Run: 1, InFlight: mllpKeys}, feed: byMLLP, perSecond: 6, payload: admission,
			queues: []string{`concurrency: 4, order_by: 'hl7("PID-3")'`}},
	}...)
}

// prepare allocates the route's records, and chooses its poison and bad messages.
func (c *route) prepare(s settings) {
	count := (s.messages*c.percent + 99) / 100
	if c.perSecond > 0 {
		// A shorter run would lack some of the costly messages.
		count = c.perSecond * int(max(s.duration, shortRun).Seconds())
	}
	c.Acknowledged = make([]bool, count)
	c.delivered = make([]bool, count)
	c.Sent = make([]Body, count)
	c.Expected = make([]Body, count)
	c.Resent = map[int32]int{}
	c.Poison = map[int32]bool{}
	c.Bad = map[int32]bool{}
	c.failed = map[int]int{}
	c.history = []names{{}}
	for n := range count {
		switch {
		case strings.HasPrefix(c.Name, "poison-") && isPoison(n):
			c.Poison[int32(n)] = true
		case c.badStatus(n) != 0:
			c.Bad[int32(n)] = true
		default:
			c.last = n
		}
	}
}

func (c *route) keysShareALane() bool {
	return c.Keys > 1 && !strings.Contains(c.queues[len(c.queues)-1], "concurrency")
}

func queueName(index int) string { return "queue-" + strconv.Itoa(index+1) }

// writeChannel gives the route's file its next revision.
func (r *rig) writeChannel(c *route) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revision++
	renames := len(c.history) - 1
	now := c.history[renames]
	before := c.history[max(renames-1, 0)]
	text := fmt.Appendf(nil, "%s\ndevices:\n", nameKeys(c.Name, now.channel, before.channel, "\n"))
	addDevice := func(name, settings string) {
		text = fmt.Appendf(text, "  - {%s, %s}\n", nameKeys(name, now.devices, before.devices, ", "), settings)
	}
	if c.feed == bySQS {
		addDevice("inbound", fmt.Sprintf("type: sqs-listen, queue: %s, endpoint: %q, wait: 1s, concurrency: 2", c.sqsName, r.sqs.forNodes))
	}
	if c.feed == byMLLP {
		addDevice("inbound", `type: mllp-listen, listen: "${FAULTS_MLLP_IN}"`)
	}
	if c.ahead != "" {
		addDevice("ahead", c.ahead)
	}
	for index, settings := range c.queues {
		if c.feed == byBatches && index == 0 {
			settings += ", external_access: {token: " + feedToken + "}"
		}
		text = fmt.Appendf(text, "  - {%s, type: queue, %s}\n", nameKeys(queueName(index), now.queues, before.queues, ", "), settings)
	}
	if c.behind != "" {
		addDevice("behind", c.behind)
	}
	if c.feed == byMLLP {
		addDevice("mark", fmt.Sprintf(`type: transform, hl7: {ZRV-1: "%d"}`, c.revision))
		addDevice("out", `type: mllp-send, address: "${FAULTS_MLLP_OUT}", timeout: 10s`)
	} else {
		addDevice("out", fmt.Sprintf(`type: http-send, url: "%s/%s", timeout: 10s, headers: {X-Node: "${FAULTS_NODE}", X-Revision: "%d", X-Renames: "%d"}`,
			r.destination, c.Name, c.revision, renames))
	}
	draft := filepath.Join(filepath.Dir(r.channels), c.Name)
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(r.channels, c.Name+".yaml"))
}

const feedToken = "feed-token-0123456789"

// produce sends the route's messages as the clock releases them. A key belongs
// to one sender, which goes on only when its last call is acknowledged.
func (r *rig) produce(ctx context.Context, c *route, running *sync.WaitGroup) {
	senders := 1
	size := 10
	total := len(c.Acknowledged)
	switch c.feed {
	case byBatches:
		size = c.perCall
	case byPosts, byMLLP:
		senders = c.Keys
		size = 1
	}
	for sender := range senders {
		running.Go(func() {
			for from := sender * size; from < total; from += senders * size {
				to := min(from+size, total)
				released := func() bool { return r.progress()*float64(total) >= float64(from) }
				if !waitUntil(ctx, released) {
					return
				}
				acknowledged := r.send(ctx, c, from, to)
				if !acknowledged {
					return
				}
				c.mu.Lock()
				copy(c.Acknowledged[from:to], slices.Repeat([]bool{true}, to-from))
				c.mu.Unlock()
				r.acknowledged.Add(int64(to - from))
			}
		})
	}
}

// send tries one node after another until the messages are acknowledged, or ctx ends.
func (r *rig) send(ctx context.Context, c *route, from, to int) bool {
	var bodies []string
	var batch []byte
	for n := from; n < to; n++ {
		p := c.payload(n)
		c.mu.Lock()
		c.Sent[n] = p.sent
		c.Expected[n] = p.expected
		c.mu.Unlock()
		body := string(p.bytes)
		bodies = append(bodies, body)
		// An id that any queue has seen would keep the call from being stored by COPY.
		batch = fmt.Appendf(batch, `{"id":"%s-%d","key":"%d","size":%d}`+"\n%s", c.Name, n, c.Key(n), len(body), body)
	}
	if c.feed == bySQS {
		r.sqs.Send(r.t, c.queueURL, strconv.Itoa(c.Key(from)), bodies...)
		return true
	}
	if c.feed == byMLLP {
		return r.sendMLLP(ctx, from, []byte(bodies[0]))
	}
	for {
		n := r.pick()
		call, cancel := context.WithTimeout(ctx, 3*time.Second)
		var answer []byte
		var err error
		if c.feed == byPosts {
			answer, err = c.post(call, n, fmt.Sprint("/messages?key=", c.Key(from)), []byte(bodies[0]), "Idempotency-Key", strconv.Itoa(from))
		} else {
			answer, err = c.post(call, n, "/remote", batch, "Authorization", "Bearer "+feedToken)
		}
		cancel()
		accepted := bytes.Count(answer, []byte(`"stored"`)) + bytes.Count(answer, []byte(`"duplicate"`))
		if err == nil && (c.feed == byPosts || accepted == to-from) {
			return true
		}
		n.avoidUntil.Store(int64(r.now() + 5*time.Second))
		if c.Synchronous && !errors.Is(err, errDown) {
			c.mu.Lock()
			c.Resent[int32(from)]++
			c.mu.Unlock()
		}
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
}

// pick chooses the nodes in rotation, as a load balancer would, and avoids those that have just failed.
func (r *rig) pick() (n *node) {
	nextNode := int(r.nextNode.Add(1))
	for i := range r.nodes {
		n = r.nodes[(nextNode+i)%len(r.nodes)]
		if r.now() > time.Duration(n.avoidUntil.Load()) {
			break
		}
	}
	return n
}

// A deliveryTrigger runs an action at the worst moment: when a delivery has been made and not yet answered.
type deliveryTrigger struct{ action atomic.Pointer[func()] }

func (a *deliveryTrigger) fire() {
	if action := a.action.Swap(nil); action != nil {
		(*action)()
	}
}

// arm waits until the action has run. If the node delivers nothing for half a second, arm runs it.
func (a *deliveryTrigger) arm(action func()) {
	done := make(chan struct{})
	run := func() {
		action()
		close(done)
	}
	a.action.Store(&run)
	select {
	case <-done:
	case <-time.After(500 * time.Millisecond):
		a.fire()
		<-done
	}
}
