//go:build unix

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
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

// A feed is the way by which a channel gets its messages.
type feed int

const (
	bySQS feed = iota
	byBatches
	byPosts
)

// A route is a channel, its producer's ledger, and its destination's.
type route struct {
	feed    feed
	percent int
	// queues has the settings of each queue, in the channel's order.
	queues            []string
	sqsName, queueURL string

	mu sync.Mutex
	Flow
	delivered []bool
	// hanging is closed when a hang ends, and nil while there is none.
	hanging chan struct{}
	// revision is that of the channel's file, and newest the highest that a delivery has shown.
	revision, newest int
}

func routes() []*route {
	return []*route{
		{Flow: Flow{Name: "strict", Keys: 1, Run: 10, InFlight: 1}, feed: bySQS, percent: 3, queues: []string{"mode: regular"}},
		{Flow: Flow{Name: "lanes", Keys: 32, Run: 10, InFlight: 16}, feed: bySQS, percent: 20, queues: []string{"concurrency: 16"}},
		{Flow: Flow{Name: "batch", Keys: 16, Run: 1, InFlight: 2 * 50}, feed: byBatches, percent: 60,
			queues: []string{"mode: batch, concurrency: 2, batch: {max_count: 50}"}},
		{Flow: Flow{Name: "handover", Keys: 64, Run: 1, InFlight: 16}, feed: byBatches, percent: 14, queues: []string{"mode: batch", "concurrency: 16"}},
		{Flow: Flow{Name: "sync-sqs", Keys: 8, Run: 10, InFlight: 4, Synchronous: true}, feed: bySQS, percent: 2, queues: []string{"mode: synchronous, concurrency: 4"}},
		// Only a resend by the producer can repeat a message here, so faults allow for none.
		{Flow: Flow{Name: "sync-api", Keys: 4, Run: 1, Synchronous: true}, feed: byPosts, percent: 1, queues: []string{"mode: synchronous, concurrency: 4"}},
	}
}

func queueName(place int) string { return "queue-" + strconv.Itoa(place+1) }

func (c *route) path(place int) string {
	return "/api/v1/channels/" + c.Name + "/queues/" + queueName(place)
}

// writeChannel gives the route's file its next revision.
func (r *rig) writeChannel(c *route) error {
	c.revision++
	text := fmt.Appendf(nil, "name: %s\ndevices:\n", c.Name)
	if c.feed == bySQS {
		text = fmt.Appendf(text, "  - {name: inbound, type: sqs-listen, queue: %s, endpoint: %q, wait: 1s, concurrency: 2}\n", c.sqsName, r.sqs.forNodes)
	}
	for place, settings := range c.queues {
		if c.feed == byBatches && place == 0 {
			settings += ", external_access: {token: " + feedToken + "}"
		}
		text = fmt.Appendf(text, "  - {name: %s, type: queue, %s}\n", queueName(place), settings)
	}
	text = fmt.Appendf(text, `  - {name: out, type: http-send, url: "%s/%s", timeout: 10s, headers: {X-Node: "${FAULTS_NODE}", X-Revision: "%d"}}`+"\n",
		r.destination, c.Name, c.revision)
	draft := filepath.Join(filepath.Dir(r.channels), c.Name)
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(r.channels, c.Name+".yaml"))
}

const feedToken = "feed-token-0123456789"

// batchSize is how many messages one call brings to a route that is fed by batches.
const batchSize = 50

// body pads the messages of every third batch, so that they are enough to be stored by COPY.
func (c *route) body(message int) string {
	var padding string
	if c.feed == byBatches && message/batchSize%3 == 0 {
		padding = strings.Repeat(fmt.Sprintf("%09d ", message), 230)
	}
	return fmt.Sprintf(`{"n":%d,"padding":"%s"}`, message, padding)
}

// number is the reverse of body, and -1 for any other text.
func (c *route) number(text []byte) int {
	head, _, _ := bytes.Cut(text, []byte(","))
	n, err := strconv.Atoi(strings.TrimPrefix(string(head), `{"n":`))
	if err != nil || c.body(n) != string(text) {
		return -1
	}
	return n
}

// produce sends the route's messages as the clock releases them. A key belongs
// to one sender, which goes on only when its last call is acknowledged.
func (r *rig) produce(ctx context.Context, c *route, running *sync.WaitGroup) {
	senders, size, total := 1, 10, len(c.Acknowledged)
	switch c.feed {
	case byBatches:
		size = batchSize
	case byPosts:
		senders, size = c.Keys, 1
	}
	for sender := range senders {
		running.Go(func() {
			for from := sender * size; from < total; from += senders * size {
				to := min(from+size, total)
				released := func() bool { return r.progress()*float64(total) >= float64(from) }
				if !until(ctx, released) || !r.send(ctx, c, from, to) {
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
		body := c.body(n)
		bodies = append(bodies, body)
		batch = fmt.Appendf(batch, `{"id":"%d","key":"%d","size":%d}`+"\n%s", n, c.Key(n), len(body), body)
	}
	if c.feed == bySQS {
		r.sqs.Send(r.t, c.queueURL, strconv.Itoa(c.Key(from)), bodies...)
		return true
	}
	for {
		n := r.pick()
		call, cancel := context.WithTimeout(ctx, 3*time.Second)
		var answer []byte
		var err error
		if c.feed == byPosts {
			answer, err = n.call(call, http.MethodPost, fmt.Sprint(c.path(0), "/messages?key=", c.Key(from)), []byte(bodies[0]), "Idempotency-Key", strconv.Itoa(from))
		} else {
			answer, err = n.call(call, http.MethodPost, c.path(0)+"/remote", batch, "Authorization", "Bearer "+feedToken)
		}
		cancel()
		if err == nil && (c.feed == byPosts || bytes.Count(answer, []byte(`"stored"`))+bytes.Count(answer, []byte(`"duplicate"`)) == to-from) {
			return true
		}
		n.shunnedUntil.Store(int64(r.now() + 5*time.Second))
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

// pick takes the nodes in turn, as a load balancer would, and avoids those that have just failed.
func (r *rig) pick() (n *node) {
	turn := int(r.turn.Add(1))
	for i := range r.nodes {
		if n = r.nodes[(turn+i)%len(r.nodes)]; r.now() > time.Duration(n.shunnedUntil.Load()) {
			break
		}
	}
	return n
}

// receive is the route's destination.
func (r *rig) receive(c *route) http.HandlerFunc {
	return func(_ http.ResponseWriter, request *http.Request) {
		text, err := io.ReadAll(request.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		from, _ := strconv.Atoi(request.Header.Get("X-Node"))
		revision, _ := strconv.Atoi(request.Header.Get("X-Revision"))
		identity := fnv.New64a()
		identity.Write([]byte(request.Header.Get("Idempotency-Key")))
		n := c.number(text)

		c.mu.Lock()
		hanging := c.hanging
		c.newest = max(c.newest, revision)
		c.Deliveries = append(c.Deliveries, Delivery{r.now(), identity.Sum64(), int32(n), int8(from), hanging != nil})
		if hanging == nil && n >= 0 && n < len(c.delivered) && !c.delivered[n] {
			c.delivered[n] = true
			r.delivered.Add(1)
		}
		c.mu.Unlock()

		if hanging != nil {
			r.hung.Add(1)
			select {
			case <-hanging:
			case <-request.Context().Done():
			}
			panic(http.ErrAbortHandler)
		}
		r.nodes[from].ambush.spring()
	}
}

// An ambush does harm at the worst moment: with a delivery made and not yet answered.
type ambush struct{ harm atomic.Pointer[func()] }

func (a *ambush) spring() {
	if harm := a.harm.Swap(nil); harm != nil {
		(*harm)()
	}
}

// lay returns once harm is done, which is after half a second if the node delivers nothing.
func (a *ambush) lay(harm func()) {
	done := make(chan struct{})
	a.harm.Store(new(func() { harm(); close(done) }))
	select {
	case <-done:
	case <-time.After(500 * time.Millisecond):
		a.spring()
		<-done
	}
}
