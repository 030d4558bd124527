package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

var modelKeys = []string{"", "a", "a", "b", "c"}

// A modelDriver is the source and the operator. It takes each step on the engine and on the model.
type modelDriver struct {
	*rig
	x      *model
	conn   *pgx.Conn
	random *rand.Rand
	// sent counts the messages made, and stored has the id of each source id that was acknowledged.
	sent   int
	stored map[string]string
}

func modelPick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// change runs f under the model's lock, after ending the test if a device has met a fault.
func (d *modelDriver) change(f func()) {
	d.x.Lock()
	defer d.x.Unlock()
	d.must(d.x.fault)
	f()
}

func (d *modelDriver) queue(q *modelQueue) *operate.Queue { return d.MustQueue(d.t, "c", q.name) }

func (d *modelDriver) step() {
	q := modelPick(d.random, d.x.queues[0], modelPick(d.random, d.x.queues...))
	key := modelPick(d.random, modelKeys...)
	roll := d.random.IntN(100)
	switch {
	case roll < 33:
		d.enqueue(1+d.random.IntN(5), modelKeys, true)
	case roll < 34:
		d.enqueue(80, []string{"a"}, false) // more than a key may have in memory
	case roll < 46:
		d.pause(q, key)
	case roll < 59:
		// Mostly it is a pause in force that ends.
		d.resume(q, modelPick(rand.New(rand.NewPCG(d.random.Uint64(), 0)), append(slices.Sorted(maps.Keys(q.paused)), key)...))
	case roll < 68:
		d.fix(q)
	case roll < 76:
		d.bulkAction(q, record.Requeue)
	case roll < 82:
		d.bulkAction(q, record.Shelve)
	case roll < 88:
		d.bulkAction(q, record.Purge)
	case roll < 91:
		d.restartNode()
	default:
		d.settle()
	}
}

// enqueue emits messages. With mixed they have all outcomes, and some repeat an earlier source id.
func (d *modelDriver) enqueue(n int, keys []string, mixed bool) {
	q := d.x.queues[0]
	synchronous := q.mode == "synchronous"
	if _, paused := q.paused[""]; synchronous && paused {
		if _, _, err := d.q.Enqueue(d.t.Context(), enginetest.Message("", "", "refused")); !errors.Is(err, errs.ErrUnavailable) {
			d.t.Fatalf("a paused synchronous queue answered %v", err)
		}
		d.resume(q, "")
	}

	messages, fresh := make([]*devices.Message, n), make([]*modelMessage, n)
	d.change(func() {
		taken := map[string]bool{}
		for i := range messages {
			d.sent++
			name, key := fmt.Sprint("m", d.sent), modelPick(d.random, keys...)
			sourceID, outcomes := name, (*rand.Rand)(nil)
			if mixed {
				outcomes = rand.New(rand.NewPCG(d.x.seed, d.random.Uint64()))
				earlier := fmt.Sprint("m", 1+d.random.IntN(d.sent))
				repeat := d.random.IntN(6) == 0
				if repeat && (!synchronous || !taken[earlier]) {
					sourceID = earlier
				}
			}
			messages[i] = enginetest.Message(sourceID, key, name)
			if d.stored[sourceID] == "" && !taken[sourceID] {
				fresh[i] = d.x.add(q, name, key, outcomes)
				fresh[i].unstored = synchronous
			}
			taken[sourceID] = true
			d.x.note("enqueue %s[%s] as %s", name, key, sourceID)
		}
	})
	sent := make([]devices.Message, n)
	for i, m := range messages {
		sent[i] = *m // the engine has the message itself from here on
	}

	verdicts := d.tap.Emit(d.t.Context(), messages...)
	d.change(func() {
		stopped := map[string]bool{}
		for i, v := range verdicts {
			m, sourceID, key := fresh[i], sent[i].SourceID, sent[i].Key
			refused := stopped[key] || (m != nil && m.state == modelRemoved)
			if m != nil && !refused {
				d.stored[sourceID] = v.ID
				m.unstored = false
			}
			wrongMessage := v.Duplicate != (m == nil) || v.ID != d.stored[sourceID]
			if refused != (v.Err != nil) || (!refused && wrongMessage) {
				d.t.Fatalf("the verdict on %s is %+v; the model has %+v", sent[i].Body(), v, m)
			}
			stopped[key] = refused && key != ""
		}
	})
}

// pause stops a key, or with the empty key the queue.
func (d *modelDriver) pause(q *modelQueue, key string) {
	if key != "" && q.mode == "synchronous" {
		if err := d.queue(q).PauseKey(d.t.Context(), key, "", ""); !errors.Is(err, errs.ErrInvalid) {
			d.t.Fatalf("a synchronous queue answered %v to a key's pause", err)
		}
		return
	}
	_, already := q.paused[key]
	d.change(func() {
		d.x.note("pause %s[%s]", q.name, key)
		if !already {
			q.paused[key] = modelNever
		}
	})
	if key == "" {
		d.must(d.queue(q).Pause(d.t.Context(), "", ""))
	} else {
		d.must(d.queue(q).PauseKey(d.t.Context(), key, "", ""))
	}
	if !already {
		d.change(func() { q.paused[key] = time.Now() })
	}
}

func (d *modelDriver) resume(q *modelQueue, key string) {
	d.change(func() {
		d.x.note("resume %s[%s]", q.name, key)
		for _, m := range q.messages {
			if at, paused := m.pausedAt(); paused && at.Before(m.since) {
				m.since = time.Now()
			}
		}
		if _, paused := q.paused[key]; paused {
			q.resumed[key] = modelNever
		}
		delete(q.paused, key)
	})
	if key == "" {
		d.must(d.queue(q).Resume(d.t.Context()))
	} else {
		d.must(d.queue(q).ResumeKey(d.t.Context(), key))
	}
	if q.resumed[key].Equal(modelNever) {
		d.change(func() { q.resumed[key] = time.Now() })
	}
}

// bulkAction acts on some of the errors, and on a few other settled messages.
func (d *modelDriver) bulkAction(q *modelQueue, action record.Action) {
	random := rand.New(rand.NewPCG(d.random.Uint64(), 0))
	d.actOn(q, operate.BulkAction{Action: action, FromTop: action == record.Requeue && random.IntN(3) == 0}, func(m *modelMessage) bool {
		if m.state == record.Errored || m.state == record.Shelved {
			return random.IntN(3) > 0
		}
		return random.IntN(len(q.messages)) < 3
	})
}

func (d *modelDriver) actOn(q *modelQueue, o operate.BulkAction, wanted func(*modelMessage) bool) {
	var picked []*modelMessage
	d.change(func() {
		for _, m := range q.messages {
			if !m.state.Waits() && m.state != modelRemoved && wanted(m) {
				picked = append(picked, m)
			}
		}
	})
	if picked == nil {
		return
	}
	// The model has an outcome before the database does.
	enginetest.Eventually(d.t, func() error {
		rows := d.rows(q)
		o.IDs = nil
		for _, m := range picked {
			if rows[m.name].State != m.state {
				return fmt.Errorf("%v is %q, want %s", m, rows[m.name].State, m.state)
			}
			o.IDs = append(o.IDs, fmt.Sprint(rows[m.name].ID))
		}
		return nil
	})
	var fit int64
	d.change(func() {
		d.x.note("%s %v, from the top: %t", o.Action, picked, o.FromTop)
		for _, m := range picked {
			if m.act(o.Action, o.FromTop) {
				fit++
			}
		}
	})
	on := &rig{Node: d.Node, t: d.t, q: d.queue(q)}
	equal(d.t, "the number acted on", on.act(o).Done, fit)
	d.change(func() {
		for _, m := range picked {
			if len(m.sent) == 0 && m.queuedAt.Equal(modelNever) {
				m.queuedAt = time.Now()
			}
		}
	})
}

func (d *modelDriver) restartNode() {
	d.Stop()
	d.change(func() {
		d.x.note("restart")
		for _, m := range d.x.named {
			m.since = time.Now()
		}
	})
	d.start(d.Setup)
}

// settle waits until all that may run has run, and the database agrees with the model.
func (d *modelDriver) settle() {
	d.change(func() { d.x.note("settle") })
	enginetest.Eventually(d.t, func() (err error) {
		for _, q := range d.x.queues {
			err = errors.Join(err, d.compare(q))
		}
		return err
	})
}

// drain lifts every pause and hold, so that a message that the engine has lost track of is noticed.
func (d *modelDriver) drain() {
	d.settle()
	for _, q := range d.x.queues {
		for _, key := range slices.Sorted(maps.Keys(q.paused)) {
			d.resume(q, key)
		}
		for held := true; held; {
			d.settle()
			d.change(func() { held = slices.ContainsFunc(q.messages, (*modelMessage).holds) })
			d.actOn(q, operate.BulkAction{Action: record.Shelve}, (*modelMessage).holds)
		}
	}
	d.settle()
	d.Stop()
	d.change(func() {})
}
