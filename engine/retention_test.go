package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/repository"
)

// newUnmaintainedRig returns a rig that is maintained only when the test says so.
func newUnmaintainedRig(t *testing.T, retention time.Duration, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels, Options: engine.Options{Retention: retention, Maintenance: new(schedule.Schedule)}})
}

// endAsNamed gives each message the outcome that its body names.
func endAsNamed(_ context.Context, m *devices.Message) devices.Result {
	switch string(m.Body()) {
	case "filter":
		return devices.Filter("not wanted")
	case "fail":
		return devices.Fail(errors.New("rejected"))
	case "delay":
		return devices.Delay(time.Now().Add(time.Hour))
	}
	return devices.Pass()
}

// sqlColumn runs a statement on the rig's database, and returns its one column of text.
func (r *rig) sqlColumn(sql string, args ...any) []string {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	r.must(err)
	defer conn.Close(r.t.Context())
	rows, _ := conn.Query(r.t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	r.must(err)
	return values
}

// ageByTwoHours makes every message look as if it had come and ended that much earlier.
func (r *rig) ageByTwoHours() {
	r.t.Helper()
	r.sqlColumn(`WITH m AS (UPDATE sluice.message SET received_at = received_at - interval '2 hours')
		UPDATE sluice.outcome SET settled_at = settled_at - interval '2 hours'`)
}

// wantPurged runs maintenance, and checks that the counts then equal the rows.
func (r *rig) wantPurged(want int, left counts) {
	r.t.Helper()
	purged, err := r.Maintain(r.t.Context())
	r.must(err)
	equal(r.t, "purged", purged, want)
	r.await(left)
	waiting, settled := left.Queued+left.Delayed, left.Processed+left.Filtered+left.Errored+left.Shelved
	equalAll(r.t, "the rows of message, pending and outcome", r.sqlColumn(`SELECT concat_ws(' ',
		(SELECT count(*) FROM sluice.message), (SELECT count(*) FROM sluice.pending), (SELECT count(*) FROM sluice.outcome))`),
		fmt.Sprint(waiting+settled, waiting, settled))
}

// tablesHolding names the tables that have the marker anywhere, as text or as bytes.
func (r *rig) tablesHolding(marker string) []string {
	r.t.Helper()
	var selects []string
	for _, table := range r.sqlColumn(`SELECT tablename::text FROM pg_tables WHERE schemaname = 'sluice'`) {
		selects = append(selects, fmt.Sprintf(`SELECT '%s' FROM sluice.%[1]s t WHERE strpos(t::text, $1) + strpos(t::text, $2) > 0`, table))
	}
	return r.sqlColumn(strings.Join(selects, " UNION ")+" ORDER BY 1", marker, fmt.Sprintf("%x", marker))
}

func TestRetentionIsTheStatesOrElseTheServers(t *testing.T) {
	t.Parallel()
	r := newUnmaintainedRig(t, 3*time.Hour, channel("retention: {processed: 1h, errored: 5h}", one))
	r.script("one", endAsNamed)
	ids := r.send("", "pass", "filter", "fail", "fail")
	r.await(counts{Processed: 1, Filtered: 1, Errored: 2})
	r.act(engine.Order{Action: repository.Shelve, IDs: ids[3:]})
	r.wantPurged(0, counts{Processed: 1, Filtered: 1, Errored: 1, Shelved: 1})
	r.ageByTwoHours()
	r.wantPurged(1, counts{Filtered: 1, Errored: 1, Shelved: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Errored: 1})
	r.ageByTwoHours()
	r.wantPurged(1, counts{})
	_, err := r.Message(t.Context(), ids[0])
	equal(t, "not found", errors.Is(err, engine.ErrNotFound), true)
}

func TestRetentionSparesWhatWaitsOrHoldsAndCountsFromTheEnd(t *testing.T) {
	t.Parallel()
	r := newUnmaintainedRig(t, 0, channel("retention: 1h, on_error: hold", one))
	r.script("one", endAsNamed)
	ids := r.send("", "pass", "filter", "delay", "fail", "behind")
	r.await(counts{Processed: 1, Filtered: 1, Delayed: 1, Errored: 1, Queued: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Delayed: 1, Errored: 1, Queued: 1})

	r.act(engine.Order{Action: repository.Shelve, IDs: ids[3:4]})
	r.await(counts{Delayed: 1, Shelved: 1, Processed: 1})
	r.wantPurged(0, counts{Delayed: 1, Shelved: 1, Processed: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Delayed: 1})
}

func TestRetentionGoesInStepsAndLeavesOnlySourceIDs(t *testing.T) {
	t.Parallel()
	r := newUnmaintainedRig(t, time.Hour, channel("mode: batch, batch: {max_count: 1000}, fields: {n: .}"))
	var messages []*devices.Message
	for _, n := range numbers(2100) {
		messages = append(messages, enginetest.Message("marker"+n, "", "marker"+n))
	}
	r.emit(messages...)
	r.await(counts{Processed: 2100})
	r.ageByTwoHours()
	r.wantPurged(2100, counts{})
	equalAll(t, "the rows of each commit", r.sqlColumn(`SELECT count(*)::text FROM sluice.arrival GROUP BY xmin::text ORDER BY min(message_id)`), "1000", "1000", "100")
	equalAll(t, "the tables with a trace of them", r.tablesHolding("marker"), "arrival")
	equal(t, "duplicate", r.tap.Emit(t.Context(), enginetest.Message("marker7", "", "again"))[0].Duplicate, true)

	r.sqlColumn(`UPDATE sluice.arrival SET expires_at = now() - interval '1 minute'`)
	r.wantPurged(0, counts{})
	equalAll(t, "the tables with a trace of them", r.tablesHolding("marker"))
}

func TestRetentionRunsOnItsScheduleAndOnTheOwnerAlone(t *testing.T) {
	t.Parallel()
	r := newUnmaintainedRig(t, time.Microsecond, channel(""))
	r.send("", "a")
	r.await(counts{Processed: 1})
	everySecond, err := schedule.Parse("@every 1s", "")
	r.must(err)
	s := r.Setup
	s.Options.Maintenance = &everySecond
	other := enginetest.Start(t, s)
	purged, err := other.Maintain(t.Context())
	r.must(err)
	equal(t, "purged by the node that owns nothing", purged, 0)
	r.Stop()
	enginetest.AwaitCounts(t, other.MustQueue(t, "c", "q"), counts{})
}

// quoteInReply is a partner that repeats the body in its reply, and rejects it unless it ends in "pass".
func quoteInReply(_ context.Context, m *devices.Message) devices.Result {
	if m.Record(devices.Exchange{Status: "409 Conflict", Reply: m.Body()}); strings.HasSuffix(string(m.Body()), "pass") {
		return devices.Pass()
	}
	return devices.Fail(fmt.Errorf("409 Conflict: %s", m.Body()))
}

func TestDeleteBodyOnErasesEveryCopyAndKeepsTheTrail(t *testing.T) {
	t.Parallel()
	r := newRig(t, "name: c\ndevices:\n- {name: in, type: tap}\n"+one+
		"- {name: q, type: queue, delete_body_on: [processed, filtered, errored], fields: {size: length}, dedup: {key: length}}\n"+
		"- {name: two, type: two, retry: {attempts: 2, initial: 1ms}}\n")
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "private ahead" {
			return devices.Filter("not wanted")
		}
		m.SetBody(append([]byte("changed "), m.Body()...))
		return devices.Pass()
	})
	r.script("two", quoteInReply)
	r.must(r.q.Pause(t.Context(), "ops", ""))
	ids := r.send("", "private pass", "private failure", "private ahead", "private copy")
	equalAll(t, "the tables with a waiting body", r.tablesHolding("private"), "message", "pending")
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: 1, Errored: 1, Filtered: 2})
	equalAll(t, "the tables with a body", r.tablesHolding("private"))

	for i, want := range []string{"one:pass two:pass", "one:pass two:fail two:fail", "one:filter", "one:pass q:filter"} {
		m := r.message(ids[i])
		equal(t, "the trail", strings.Join(trail(m), " "), want)
		equal(t, "erased, with its field", m.Erased && m.Fields["size"] != "", true)
		for _, final := range []bool{false, true} {
			_, err := r.Body(t.Context(), ids[i], final, 0)
			equal(t, "refused as erased", errors.Is(err, engine.ErrErased), true)
		}
	}
	equal(t, "the reason", r.message(ids[1]).Reason, "409 Conflict; details were erased with the body")
}

func TestDeleteBodyOnShelvedErasesEveryCopy(t *testing.T) {
	t.Parallel()
	for history, reason := range map[string]string{"all": "409 Conflict; details were erased with the body", "none": "details were erased with the body"} {
		t.Run(history, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("delete_body_on: [shelved], history: "+history, one, two))
			r.script("one", shoutBody)
			r.script("two", quoteInReply)
			ids := r.send("", "private 4711x")
			r.await(counts{Errored: 1})
			equalAll(t, "the tables with an error's body", r.tablesHolding("e 4711x"), "message")
			r.act(engine.Order{Action: repository.Shelve, IDs: ids})
			equalAll(t, "the tables with a body", append(r.tablesHolding("e 4711x"), r.tablesHolding("E 4711X")...))
			equal(t, "the reason", r.message(ids[0]).Reason, reason)
		})
	}
}

func TestABulkRequeueSkipsTheErasedAndRunsOnceInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: batch, delete_body_on: [errored]", one))
	r.answer("one", devices.Fail(errors.New("rejected")))
	r.send("k", "erased", "erased")
	r.await(counts{Errored: 2})
	r.restart(channel("mode: batch", one))
	bodies := numbers(600)
	r.send("k", bodies...)
	r.await(counts{Errored: 602})

	order := engine.Order{Action: repository.Requeue, Filter: &repository.Filter{State: repository.Errored}, Token: "click"}
	job := r.act(order)
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{600, 2})
	r.await(counts{Errored: 602})
	equal(t, "the second submit's job", r.act(order).ID, job.ID)
	r.await(counts{Errored: 602})
	r.wantSeen("one", slices.Concat([]string{"erased", "erased"}, bodies, bodies)...)
}
