//go:build linux

package faults

import (
	"context"
	"hash/fnv"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// A partner is the state of a route's destination. The route's lock guards every field except faultLock.
type partner struct {
	// faultLock is locked from the start of an outage until each message that it affected has passed. Otherwise
	// other messages could pass between two outages, and Sluice would rightly conclude that such a message is bad.
	faultLock sync.Mutex
	// outage is the status of every answer, or 0. hanging is closed when a hang ends, and nil while there is none.
	outage  int
	hanging chan struct{}
	// failed has the good messages that an outage or a hang has affected, and that have not passed since, with their status.
	failed map[int]int
	// affected counts the requests that an outage or a hang has affected.
	affected int64
}

// badStatus returns the answer that a message always gets, or 0. Of every 50, one gets 500, and two in a row of one key get 404.
func (c *route) badStatus(message int) int {
	if !c.hasBad || message+2*c.Keys >= len(c.Acknowledged) {
		return 0 // only a later message can show that one is bad
	}
	switch message % 50 {
	case 10:
		return http.StatusInternalServerError
	case 30, 30 + c.Keys:
		return http.StatusNotFound
	}
	return 0
}

// outageStatus returns the answer that an outage gives to a message, or 0. For each key, an outage ends
// with the first message that it affected. One that ended between two probes would error a good message, as documented.
func (c *route) outageStatus(message int) int {
	if c.outage != 0 {
		return c.outage
	}
	for earlier, status := range c.failed {
		if status != 0 && earlier < message && c.Key(earlier) == c.Key(message) {
			return status
		}
	}
	return 0
}

// receive is the route's destination.
func (r *rig) receive(c *route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		n, body, err := readBody(request.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		from, _ := strconv.Atoi(request.Header.Get("X-Node"))
		revision, _ := strconv.Atoi(request.Header.Get("X-Revision"))
		renames, _ := strconv.Atoi(request.Header.Get("X-Renames"))
		keyHash := fnv.New64a()
		keyHash.Write([]byte(request.Header.Get("Idempotency-Key")))
		d := Delivery{Idempotency: keyHash.Sum64(), Body: body, Message: int32(n), Renames: int16(renames), Node: int8(from)}

		hanging := r.answer(c, &d, revision)
		switch {
		case d.Hung:
			select {
			case <-hanging:
			case <-request.Context().Done():
			}
			panic(http.ErrAbortHandler)
		case d.Status != 0:
			w.WriteHeader(int(d.Status))
		default:
			r.nodes[from].deliveryTrigger.fire()
		}
	}
}

// answer decides the answer to a request, and records the delivery. It returns what a request that hangs waits for.
func (r *rig) answer(c *route, d *Delivery, revision int) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := int(d.Message)
	c.newest = max(c.newest, revision)
	awaited := n >= 0 && n < len(c.delivered) && !c.delivered[n] && !c.Poison[d.Message]
	outage := c.outageStatus(n)
	switch {
	case c.Bad[d.Message]:
		d.Status = int16(c.badStatus(n))
	case c.hanging != nil || outage != 0:
		d.Hung = c.hanging != nil
		d.Status = int16(outage)
		c.affected++
		// A node that thaws can repeat a synchronous message whose sender has moved on. Nobody sends that again.
		if awaited || !c.Synchronous {
			c.failed[n] = outage
		}
	case awaited && c.rejects(n, int(d.Renames)):
		d.Status = http.StatusServiceUnavailable
	default:
		delete(c.failed, n)
		if awaited {
			c.delivered[n] = true
			r.delivered.Add(1)
		}
	}
	d.At = r.now()
	c.Deliveries = append(c.Deliveries, *d)
	return c.hanging
}

// injectPartnerFault makes a destination hang, or give one status to everything.
func (r *rig) injectPartnerFault(ctx context.Context, f *plannedFault) bool {
	c := r.routes[f.Flow]
	c.faultLock.Lock()
	defer c.faultLock.Unlock()
	locked := func(fn func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		fn()
	}
	affected := func() (count int64) {
		locked(func() { count = c.affected })
		return count
	}
	before := affected()
	ended := make(chan struct{})
	f.Begin = r.now()
	locked(func() {
		c.outage = f.Kind.status()
		if f.Kind == Hang {
			c.hanging = ended
		}
	})
	hit := r.awaitEffect(ctx, affected, before)
	backoff.Sleep(ctx, f.length)
	locked(func() { c.outage, c.hanging = 0, nil })
	close(ended)
	f.End = r.now()
	lastLook := time.Now()
	waitUntil(ctx, func() (recovered bool) {
		if time.Since(lastLook) > time.Second {
			r.forgetOvertaken(ctx, c)
			lastLook = time.Now()
		}
		locked(func() { recovered = len(c.failed) == 0 })
		return recovered || r.delivered.Load() == r.deliverable
	})
	return hit
}

// forgetOvertaken stops waiting for the good messages that were errored because a fault lost the answer to a probe.
func (r *rig) forgetOvertaken(ctx context.Context, c *route) {
	var heads [][]byte
	_ = r.connect(ctx, func(conn *pgx.Conn) (err error) { // the database may be down, and the caller looks again
		rows, _ := conn.Query(ctx, `
			SELECT substr(m.body, 1, $2) FROM sluice.queue q
			JOIN sluice.outcome o ON o.queue_id = q.id JOIN sluice.message m ON m.queue_id = q.id AND m.id = o.id
			WHERE q.channel_id = $1 AND o.state = 'errored' AND starts_with(o.reason, $3)`, c.Name, headSize, overtakenReason)
		heads, err = pgx.CollectRows(rows, pgx.RowTo[[]byte])
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, head := range heads {
		n := messageNumber(head)
		if _, failed := c.failed[n]; failed && !c.delivered[n] {
			c.delivered[n] = true
			r.delivered.Add(1)
		}
		delete(c.failed, n)
	}
}
