package repository_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// A queueModel makes random changes to a queue, and keeps in memory what the database must then say.
type queueModel struct {
	t       *testing.T
	random  *rand.Rand
	db      *repository.DB
	lease   repository.Lease
	settler messages.Settler
	// other is a queue whose messages leave gaps between the ids.
	other  record.QueueID
	stored map[int64]*record.Message
}

func (m *queueModel) idsIn(state record.State, key string) []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.stored)), func(id int64) bool {
		return m.stored[id].State != state || (key != "" && m.stored[id].Key != key)
	})
}

// pick returns a stretch of the list, with some of its items left out at times.
func pick[T any](random *rand.Rand, all []T) []T {
	from := random.IntN(len(all)+1) * random.IntN(2)
	some := slices.Clone(all[from:min(len(all), from+1+random.IntN(400)*random.IntN(2))])
	gaps := random.IntN(2) == 0
	return slices.DeleteFunc(some, func(T) bool { return gaps && random.IntN(8) == 0 })
}

func (m *queueModel) store() {
	in := &messages.Insert{Queue: m.lease.Queue}
	mixed := m.random.IntN(3) == 0
	for range 1 + m.random.IntN(300) {
		message := &record.Message{ReceivedAt: time.Now(), Meta: "{}", Body: []byte("x"), Key: fmt.Sprint(m.random.IntN(3))}
		message.State = record.Queued
		if mixed && m.random.IntN(4) == 0 {
			message.State = []record.State{record.Queued, record.Filtered}[m.random.IntN(2)]
			message.History = "before the queue\n"
		}
		in.Messages = append(in.Messages, message)
	}
	must(m.t, messages.Store(m.t.Context(), m.db, in))
	for i, id := range in.Stored.IDs {
		m.stored[id] = in.Messages[i]
	}
	if m.random.IntN(2) == 0 {
		store(m.t, m.db, m.other, 1)
	}
}

func (m *queueModel) settle() {
	page, err := messages.Read(m.t.Context(), m.db, m.lease.Queue, messages.Range{Limit: 10_000})
	must(m.t, err)
	states := []record.State{record.Processed, record.Filtered, record.Errored, record.Queued}
	usual := states[m.random.IntN(2)]
	keepsHistory := m.random.IntN(4) > 0
	var all []*messages.Settlement
	for _, ref := range pick(m.random, page.Refs) {
		progress := record.Progress{State: usual}
		if m.random.IntN(100) == 0 {
			progress.State = states[m.random.IntN(len(states))]
		}
		if keepsHistory {
			progress.History = fmt.Sprintf("attempt %d of %d\n", ref.Version, ref.ID)
		}
		all = append(all, &messages.Settlement{Ref: ref, Progress: progress})
		m.stored[ref.ID].Progress = progress
	}
	if all == nil {
		return
	}
	_, err = m.settler.Settle(m.t.Context(), m.db, m.lease, all)
	must(m.t, err)
}

func (m *queueModel) act(action record.Action) {
	ids := pick(m.random, slices.Sorted(maps.Keys(m.stored)))
	job := record.Job{QueueID: m.lease.Queue, CreatedAt: time.Now().Add(time.Hour)}
	job.JobRequest = record.JobRequest{Action: action, IDs: ids, Entry: `{"o":"requeue"}` + "\n"}
	var done int
	must(m.t, pgx.BeginFunc(m.t.Context(), m.db.Work, func(tx pgx.Tx) (err error) {
		done, _, err = messages.ApplyAction(m.t.Context(), tx, job, ids)
		return err
	}))
	settled := slices.DeleteFunc(ids, func(id int64) bool { return m.stored[id].State.Waits() })
	if done != len(settled) {
		m.t.Fatalf("%s took %d messages, want %d", action, done, len(settled))
	}
	for _, id := range settled {
		message := m.stored[id]
		from := record.FromReceived
		if message.State == record.Errored {
			from = record.FromResumePoint
		}
		message.State = record.Queued
		message.History += `{"o":"requeue","from":"` + from + `"}` + "\n"
		if action == record.Purge {
			delete(m.stored, id)
		}
	}
}

func (m *queueModel) addPendingRows() {
	var batch pgx.Batch
	messages.AddPendingRows(&batch, m.lease.Queue, pick(m.random, slices.Sorted(maps.Keys(m.stored))))
	must(m.t, m.db.Send(m.t.Context(), &batch))
}

// list pages through a search.
func (m *queueModel) list(scan search.Scan) (ids []int64) {
	for {
		found, err := search.ScanQueue(m.t.Context(), m.db, m.lease.Queue, scan)
		must(m.t, err)
		for _, message := range found.Messages {
			ids = append(ids, message.ID)
		}
		if found.Cursor == 0 {
			break
		}
		scan.Cursor = found.Cursor
	}
	if !scan.OldestFirst {
		slices.Reverse(ids)
	}
	return ids
}

// read pages through what the queue's owner reads.
func (m *queueModel) read(r messages.Range) (ids []int64) {
	for more := true; more; {
		page, err := messages.Read(m.t.Context(), m.db, m.lease.Queue, r)
		must(m.t, err)
		for _, ref := range page.Refs {
			ids = append(ids, ref.ID)
		}
		r.After = page.Through
		more = page.More
	}
	return ids
}

func (m *queueModel) check() {
	same := func(what string, got, want []int64) {
		if !slices.Equal(got, want) {
			m.t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
	for _, state := range []record.State{record.Queued, record.Processed, record.Filtered, record.Errored} {
		scan := search.Scan{Filter: record.Filter{State: state}, OldestFirst: m.random.IntN(2) == 0, Limit: 50 + m.random.IntN(300)}
		same("the list of "+string(state), m.list(scan), m.idsIn(state, ""))
	}
	count := func(state record.State) int64 { return int64(len(m.idsIn(state, ""))) }
	wantCounts(m.t, m.db, m.lease.Queue, record.Counts{
		Queued: count(record.Queued), Bytes: count(record.Queued),
		Processed: count(record.Processed), Filtered: count(record.Filtered), Errored: count(record.Errored),
	})
	for _, key := range []string{"", "1"} {
		same("the read of the key "+key, m.read(messages.Range{Key: key, Limit: 50 + m.random.IntN(300)}), m.idsIn(record.Queued, key))
	}
	same("the list of a key", m.list(search.Scan{Filter: record.Filter{State: record.Queued, Key: "2"}, Limit: 70}), m.idsIn(record.Queued, "2"))
	ids := slices.Sorted(maps.Keys(m.stored))
	for range min(20, len(ids)) {
		id := ids[m.random.IntN(len(ids))]
		got, err := search.Message(m.t.Context(), m.db, id)
		must(m.t, err)
		if want := m.stored[id]; got.State != want.State || got.History != want.History {
			m.t.Fatalf("the message %d is %s with %q, want %s with %q", id, got.State, got.History, want.State, want.History)
		}
	}
}

func TestEveryReadAgreesWithAModelOfTheQueue(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	other, err := cluster.RegisterQueue(t.Context(), db, "c", "other")
	must(t, err)
	m := &queueModel{t: t, random: rand.New(rand.NewPCG(1, 2)), db: db, lease: lease, other: other, stored: map[int64]*record.Message{}}
	changes := []func(){
		m.store, m.settle, m.settle, m.settle, m.addPendingRows,
		func() { m.act(record.Requeue) },
		func() { m.act(record.Purge) },
		func() { raise(t, db, lease.Queue) },
	}
	for step := range 160 {
		changes[m.random.IntN(len(changes))]()
		if step%8 == 7 {
			m.check()
		}
	}
}
