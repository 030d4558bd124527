package web

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

var (
	healthSeed  = flag.Uint64("health.seed", 1, "the first seed of the health model test")
	healthSeeds = flag.Uint64("health.seeds", 1, "how many seeds the health model test runs")
	healthSteps = flag.Int("health.steps", 12, "how many steps the health model test takes with each seed")
)

const healthChannel = `
name: %s
devices:
- {name: store, type: queue, %s, alerts: [{when: unhealthy_device, clear_after: 0}]}
- {name: partner, type: %[1]s, timeout: 1h, retry: {attempts: 1}}
`

// Each step gives every channel some random traffic, faults and operators' actions, and may restart a node.
// Then both nodes must show what the model says.
func TestEveryViewOfHealthAgreesWithTheModel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs random steps on two nodes")
	}
	t.Parallel()
	for seed := *healthSeed; seed < *healthSeed+*healthSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := startHealthDriver(t, seed)
			for step := range *healthSteps {
				if step%6 == 5 {
					d.restart(d.random.IntN(2))
					d.check()
				}
				for range 3 {
					for _, c := range d.channels {
						d.act(c)
						d.awaitRest(c)
					}
				}
				d.check()
			}
		})
	}
}

// A modelPartner is a device that does what its mode says.
type modelPartner struct {
	mu   sync.Mutex
	mode partnerMode
	// changed is closed when the mode changes.
	changed chan struct{}
	// bad has the bodies that it refuses.
	bad     map[string]bool
	hanging int
	answers int64
}

func (p *modelPartner) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *modelPartner) process(ctx context.Context, m *devices.Message) devices.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mode == partnerHangs && ctx.Err() == nil {
		changed := p.changed
		p.hanging++
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		p.hanging--
	}
	p.answers++
	switch {
	case p.mode != partnerUp:
		return devices.CancelUntil(errors.New("the partner is down"), time.Now().Add(time.Hour))
	case p.bad[string(m.Body())]:
		return devices.Fail(devices.Permanent(errors.New("the partner said no")))
	}
	return devices.Pass()
}

// A modelChannel is a model with its real partner.
type modelChannel struct {
	*healthModel
	device *modelPartner
	// callers are the senders to a synchronous queue.
	callers sync.WaitGroup
	bodies  map[*healthMessage]string
}

type healthDriver struct {
	t        *testing.T
	random   *rand.Rand
	nodes    [2]*enginetest.Node
	servers  [2]*Server
	channels []*modelChannel
	log      []string
}

func startHealthDriver(t *testing.T, seed uint64) *healthDriver {
	d := &healthDriver{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	setup := enginetest.Setup{Alerts: alert.Options{Every: 500 * time.Millisecond}}
	add := func(x healthModel, settings string) {
		x.partner = partnerUp
		x.pausedKeys = map[string]bool{}
		x.results = map[devices.Outcome]int64{}
		device := &modelPartner{mode: partnerUp, changed: make(chan struct{}), bad: map[string]bool{}}
		d.channels = append(d.channels, &modelChannel{healthModel: &x, device: device, bodies: map[*healthMessage]string{}})
		setup.Channels = append(setup.Channels, fmt.Sprintf(healthChannel, x.name, settings))
		setup.Kinds = append(setup.Kinds, enginetest.Script(device.process).Kind(x.name))
	}
	add(healthModel{name: "lanes", holds: true}, "concurrency: 4, on_error: hold")
	add(healthModel{name: "strict", strict: true}, "concurrency: 1")
	add(healthModel{name: "direct", strict: true, synchronous: true}, "mode: synchronous")
	for i := range d.nodes {
		setup.Options = engine.Options{Node: fmt.Sprint("node-", i), Log: slog.New(slog.DiscardHandler)}
		d.start(i, setup)
		setup.URL = d.nodes[i].Setup.URL
	}
	d.awaitBalance()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-health.seed=%d\n%s", seed, strings.Join(d.log, "\n"))
		}
	})
	return d
}

func (d *healthDriver) start(i int, setup enginetest.Setup) {
	d.nodes[i] = enginetest.Start(d.t, setup)
	d.servers[i] = New(d.nodes[i].Node, Options{Token: testToken, Log: slog.New(slog.NewTextHandler(d.t.Output(), nil))})
}

// awaitBalance waits until the queues have stopped moving between the nodes.
func (d *healthDriver) awaitBalance() {
	enginetest.Eventually(d.t, func() error {
		var owned [2]int
		for i, node := range d.nodes {
			for _, q := range node.Snapshot().Queues {
				if q.Dispatched() {
					owned[i]++
				}
			}
		}
		if owned[0]+owned[1] != len(d.channels) || min(owned[0], owned[1]) == 0 {
			return fmt.Errorf("the nodes own %v queues", owned)
		}
		return nil
	})
}

// restart first ends the calls that hang, since a stop would wait for them.
func (d *healthDriver) restart(i int) {
	for _, c := range d.channels {
		if c.partner == partnerHangs {
			d.setPartner(c, partnerDown)
			d.awaitRest(c)
		}
	}
	d.log = append(d.log, fmt.Sprint("restart node ", i))
	d.nodes[i].Stop()
	d.start(i, d.nodes[i].Setup)
	d.awaitBalance()
}

func (d *healthDriver) note(c *modelChannel, words ...any) {
	d.log = append(d.log, c.name+": "+strings.TrimSpace(fmt.Sprintln(words...)))
}

func (d *healthDriver) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *healthDriver) anyNode() *enginetest.Node { return d.nodes[d.random.IntN(2)] }

// owner returns the node that dispatches the queue. A pause that is made there applies at once.
func (d *healthDriver) owner(c *modelChannel) *enginetest.Node {
	if d.nodes[0].MustQueue(d.t, c.name, "store").Loaded.Dispatched() {
		return d.nodes[0]
	}
	return d.nodes[1]
}

func (d *healthDriver) act(c *modelChannel) {
	choice := d.random.IntN(20)
	switch {
	case choice < 4:
		d.setPartner(c, []partnerMode{partnerUp, partnerUp, partnerDown, partnerDown, partnerHangs}[d.random.IntN(5)])
	case choice < 10 || c.synchronous:
		d.send(c)
	case choice < 14:
		d.togglePause(c)
	default:
		d.unblock(c)
	}
}

func (d *healthDriver) setPartner(c *modelChannel, mode partnerMode) {
	d.note(c, "partner", mode)
	c.partner = mode
	c.device.set(func() {
		c.device.mode = mode
		close(c.device.changed)
		c.device.changed = make(chan struct{})
	})
}

func (d *healthDriver) send(c *modelChannel) {
	if c.synchronous && len(c.inFlight()) > 0 {
		return
	}
	m := &healthMessage{key: []string{"ann", "bob", "cy"}[d.random.IntN(3)], state: record.Queued, bad: d.random.IntN(5) < 2}
	body := fmt.Sprint(len(c.bodies))
	c.bodies[m] = body
	c.messages = append(c.messages, m)
	c.device.set(func() { c.device.bad[body] = m.bad })
	q := d.anyNode().MustQueue(d.t, c.name, "store")
	if c.synchronous {
		// The counts show what became of the message.
		c.callers.Go(func() { _, _, _ = q.Enqueue(d.t.Context(), enginetest.Message("", m.key, body)) })
	} else {
		m.id = enginetest.Enqueue(d.t, q, m.key, body)
	}
	d.note(c, "send", m.id, m.key, "bad:", m.bad)
}

// togglePause ends a pause of the queue or a stop of the channel, if there is one. Otherwise it makes one, or pauses or resumes a key.
func (d *healthDriver) togglePause(c *modelChannel) {
	ctx := d.t.Context()
	node := d.owner(c)
	q := node.MustQueue(d.t, c.name, "store")
	choice := d.random.IntN(6)
	key := []string{"ann", "bob"}[choice%2]
	switch {
	case choice == 0 && !c.stopped:
		c.stopped = true
		d.must(node.StopChannel(ctx, c.name, "ops", ""))
	case choice == 1 && !c.paused:
		c.paused = true
		d.must(q.Pause(ctx, "ops", ""))
	case c.stopped:
		c.stopped = false
		d.must(node.StartChannel(ctx, c.name))
	case c.paused:
		c.paused = false
		d.must(q.Resume(ctx))
	case c.pausedKeys[key]:
		delete(c.pausedKeys, key)
		d.must(q.ResumeKey(ctx, key))
	default:
		c.pausedKeys[key] = true
		d.must(q.PauseKey(ctx, key, "ops", ""))
	}
	d.note(c, "stopped:", c.stopped, "paused:", c.paused, "keys:", c.pausedKeys)
}

// unblock retries or skips a message that retries, or requeues or skips an error. With no such message it sends one.
func (d *healthDriver) unblock(c *modelChannel) {
	blockers := c.where(func(m *healthMessage) bool {
		return m.state == record.Errored || (m.failed && !m.inFlight && c.hasTurn(m))
	})
	if len(blockers) == 0 {
		d.send(c)
		return
	}
	ctx := d.t.Context()
	m := blockers[d.random.IntN(len(blockers))]
	node := d.anyNode()
	var err error
	switch {
	case d.random.IntN(3) == 0:
		d.note(c, "skip", m.id)
		m.state = record.Shelved
		_, err = node.Skip(ctx, m.id, operate.MessageCommand{By: "ops"})
	case m.state == record.Errored:
		d.note(c, "mend and requeue", m.id)
		m.state = record.Queued
		m.bad = false
		c.device.set(func() { delete(c.device.bad, c.bodies[m]) })
		_, err = node.MustQueue(d.t, c.name, "store").Act(ctx, operate.BulkAction{Action: record.Requeue, IDs: []string{m.id}})
	default:
		d.note(c, "retry", m.id)
		m.due = true
		_, err = node.RetryNow(ctx, m.id, operate.MessageCommand{By: "ops"})
	}
	d.must(err)
}
