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
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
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

func (d *modelDriver) queue(q *modelQueue) *engine.Queue { return d.MustQueue(d.t, "c", q.name) }

func (d *modelDriver) step() {
	q, key := modelPick(d.random, d.x.queues[0], modelPick(d.random, d.x.queues...)), modelPick(d.random, modelKeys...)
	switch roll := d.random.IntN(100); {
	case roll < 33:
		d.enqueue(1+d.random.IntN(5), modelKeys, true)
	case roll < 34:
		d.enqueue(80, []string{"a"}, false) // more than a key may have in memory
	case roll < 46:
		d.pause(q, key)
	case roll < 62:
		// Mostly it is a pause in force that ends.
		d.resume(q, modelPick(rand.New(rand.NewPCG(d.random.Uint64(), 0)), append(slices.Sorted(maps.Keys(q.paused)), key)...))
	case roll < 76:
		d.order(q, repository.Requeue)
	case roll < 82:
		d.order(q, repository.Shelve)
	case roll < 88:
		d.order(q, repository.Purge)
	case roll < 91:
		d.reboot()
	default:
		d.settle()
	}
}

// enqueue emits messages. With mixed they have all outcomes, and some repeat an earlier source id.
func (d *modelDriver) enqueue(n int, keys []string, mixed bool) {
	q := d.x.queues[0]
	synchronous := q.mode == "synchronous"
	if _, paused := q.paused[""]; synchronous && paused {
		if _, _, err := d.q.Enqueue(d.t.Context(), enginetest.Message("", "", "refused")); !errors.Is(err, engine.ErrUnavailable) {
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
			sourceID, dice := name, (*rand.Rand)(nil)
			if mixed {
				dice = rand.New(rand.NewPCG(d.x.seed, d.random.Uint64()))
				if earlier := fmt.Sprint("m", 1+d.random.IntN(d.sent)); d.random.IntN(6) == 0 && (!synchronous || !taken[earlier]) {
					sourceID = earlier
				}
			}
			if messages[i] = enginetest.Message(sourceID, key, name); d.stored[sourceID] == "" && !taken[sourceID] {
				fresh[i] = d.x.add(q, name, key, dice)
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
			refused := stopped[key] || m != nil && m.state == modelGone
			if m != nil && !refused {
				d.stored[sourceID], m.unstored = v.ID, false
			}
			if refused != (v.Err != nil) || !refused && (v.Duplicate != (m == nil) || v.ID != d.stored[sourceID]) {
				d.t.Fatalf("the verdict on %s is %+v; the model has %+v", sent[i].Body(), v, m)
			}
			stopped[key] = refused && key != ""
		}
	})
}

// pause stops a key, or with the empty key the queue.
func (d *modelDriver) pause(q *modelQueue, key string) {
	if key != "" && q.mode == "synchronous" {
		if err := d.queue(q).PauseKey(d.t.Context(), key, "", ""); !errors.Is(err, engine.ErrInvalid) {
			d.t.Fatalf("a synchronous queue answered %v to a key's pause", err)
		}
		return
	}
	_, already := q.paused[key]
	d.change(func() {
		if d.x.note("pause %s[%s]", q.name, key); !already {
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

// order acts on some of the errors, and on a few other settled messages.
func (d *modelDriver) order(q *modelQueue, action repository.Action) {
	random := rand.New(rand.NewPCG(d.random.Uint64(), 0))
	d.actOn(q, engine.Order{Action: action, FromTop: action == repository.Requeue && random.IntN(3) == 0}, func(m *modelMessage) bool {
		if m.state == repository.Errored || m.state == repository.Shelved {
			return random.IntN(3) > 0
		}
		return random.IntN(len(q.messages)) < 3
	})
}

func (d *modelDriver) actOn(q *modelQueue, o engine.Order, wanted func(*modelMessage) bool) {
	var picked []*modelMessage
	d.change(func() {
		for _, m := range q.messages {
			if !m.state.Waits() && m.state != modelGone && wanted(m) {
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
			if len(m.sent) == 0 && m.placed.Equal(modelNever) {
				m.placed = time.Now()
			}
		}
	})
}

func (d *modelDriver) reboot() {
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

// drain lets everything go, so that a message that the engine has lost sight of is missed.
func (d *modelDriver) drain() {
	d.settle()
	for _, q := range d.x.queues {
		for _, key := range slices.Sorted(maps.Keys(q.paused)) {
			d.resume(q, key)
		}
		for held := true; held; {
			d.settle()
			d.change(func() { held = slices.ContainsFunc(q.messages, (*modelMessage).holds) })
			d.actOn(q, engine.Order{Action: repository.Shelve}, (*modelMessage).holds)
		}
	}
	d.settle()
	d.Stop()
	d.change(func() {})
}

// compare checks a queue's rows and counts against the model.
func (d *modelDriver) compare(q *modelQueue) (err error) {
	states, want := map[string]repository.State{}, counts{}
	d.change(func() {
		for _, m := range q.messages {
			if err == nil && m.free() {
				err = fmt.Errorf("%v is free to run, and has not ended", m)
			}
			if m.state != modelGone {
				states[m.name] = m.state
			}
		}
		if q.mode == "synchronous" {
			want.Returned = d.x.returned
		}
	})
	if err != nil {
		return err
	}
	rows := d.rows(q)
	tally := map[repository.State]*int64{
		repository.Queued: &want.Queued, repository.Delayed: &want.Delayed, repository.Processed: &want.Processed,
		repository.Filtered: &want.Filtered, repository.Errored: &want.Errored, repository.Shelved: &want.Shelved,
	}
	for name, state := range states {
		if rows[name].State != state {
			return fmt.Errorf("%s is %q, want %s", name, rows[name].State, state)
		}
		if *tally[state]++; state.Waits() {
			want.Bytes += int64(len(name))
		}
	}
	if len(rows) != len(states) {
		return fmt.Errorf("%s has %v, want only %v", q.name, rows, states)
	}
	status, err := d.queue(q).Status(d.t.Context())
	if err == nil && status.Counts != want {
		return fmt.Errorf("the counts of %s are %+v, and its rows %+v", q.name, status.Counts, want)
	}
	return err
}

type modelRow struct {
	ID    int64
	Name  string
	State repository.State
}

// rows returns a queue's messages by their bodies as received. Each must have exactly one state.
func (d *modelDriver) rows(q *modelQueue) map[string]modelRow {
	d.change(func() {})
	found, _ := d.conn.Query(d.t.Context(), `
		SELECT id, coalesce(convert_from(body, 'UTF8'), ''), coalesce(state, '')
		FROM sluice.message FULL JOIN (
			SELECT queue_id, id, CASE WHEN delayed THEN 'delayed' ELSE 'queued' END AS state FROM sluice.pending
			UNION ALL SELECT queue_id, id, state::text FROM sluice.outcome) s USING (queue_id, id)
		WHERE queue_id = (SELECT id FROM sluice.queue WHERE name = $1)`, q.name)
	all, err := pgx.CollectRows(found, pgx.RowToStructByPos[modelRow])
	d.must(err)
	rows := map[string]modelRow{}
	for _, row := range all {
		if _, twice := rows[row.Name]; twice || row.Name == "" || row.State == "" {
			d.t.Fatalf("%s has the row %+v twice, or only in part", q.name, row)
		}
		rows[row.Name] = row
	}
	return rows
}
