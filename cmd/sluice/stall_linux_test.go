package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// runSQL runs statements on a connection that lasts until the test ends.
func runSQL(t *testing.T, url, statements string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	if _, err := conn.Exec(t.Context(), statements); err != nil {
		t.Fatal(err)
	}
	return conn
}

// storeWaiting fills the only queue with n messages, numbered from 1, that wait until due: for a retry, or as delayed.
func storeWaiting(t *testing.T, url string, n int, delayed bool, due string) *pgx.Conn {
	t.Helper()
	state := "queued"
	if delayed {
		state = "delayed"
	}
	return runSQL(t, url, fmt.Sprintf(`
		INSERT INTO sluice.message (id, received_at, parent_id, trace_id, queue_id, size, hops, ahead, key, source, source_id, fields, meta, body)
		SELECT n, now(), 0, gen_random_uuid(), 1, length(body), 0, false, n, '', '', '', '{}', convert_to(body, 'UTF8')
		FROM generate_series(1, %[1]d) n, format('{"customer":%%s,"n":%%s}', n, n) body;
		INSERT INTO sluice.pending (id, since, queue_id, turn, attempts, size, meta_size, key, reason, delayed, due_at)
		SELECT id, now(), 1, 1, 1, size, 2, key, 'not yet', %[2]t, %[3]s FROM sluice.message;
		INSERT INTO sluice.tally (queue_id, %[4]s, bytes) SELECT 1, count(*), sum(size) FROM sluice.message;
		UPDATE sluice.watermark SET id = %[1]d;
		SELECT setval('sluice.message_id', %[1]d)`, n, delayed, due, state))
}

func TestAHealthyKeyRunsBehindAnyNumberOfKeysInRetries(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const stuck = 100_000
	s := newSink(t, nil)
	dir := writeChannel(t, ordersWith("name: store, type: queue, concurrency: 8, order_by: .customer", sendTo(s)))
	url := pgtest.URL(t)
	serveCapped(t, nil, dir, url).kill()
	storeWaiting(t, url, stuck, false, "now() + interval '1 hour'")

	p := serveCapped(t, nil, dir, url)
	follower := p.post(store+"/messages", `{"customer":70000,"n":"follower"}`)
	p.post(store+"/messages", `{"customer":"ann","n":"healthy"}`)
	s.want("healthy")
	p.awaitWaitingReason(follower, "behind message 70000")
	p.post("/api/v1/messages/70000/retry", "")
	s.want("healthy", "70000", "follower")
}

func TestParkedRetriesComeBackInOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const keys = 6000
	// Each key's first message fails once, and the second must wait for it.
	p := serveCapped(t, nil, writeChannel(t, ordersWith(
		"name: store, type: queue, mode: batch, concurrency: 2, order_by: .customer",
		`name: flaky, type: script, retry: {attempts: 2, initial: 8s}, source: 'if (msg.body.first && msg.attempt == 1) fail("not yet")'`,
		"name: done, type: queue, disabled: true, fields: {first: .first}",
	)), pgtest.URL(t))
	p.importAll(2*keys, false, func(i int) string { return fmt.Sprintf(`{"customer":%d,"first":%t}`, i%keys, i < keys) })
	p.awaitQueue("store", counts{Processed: 2 * keys})

	seen := map[string]bool{}
	for cursor, more := "", true; more; more = cursor != "" {
		var page struct {
			Messages   []storedMessage
			NextCursor string `json:"next_cursor"`
		}
		p.call(http.MethodGet, "/api/v1/channels/orders/queues/done/messages?order=oldest&limit=1000&cursor="+cursor, "", &page)
		for _, m := range page.Messages {
			if (m.Fields["first"] == "true") == seen[m.Key] {
				t.Fatalf("the key %s is out of order", m.Key)
			}
			seen[m.Key] = true
		}
		cursor = page.NextCursor
	}
	if len(seen) != keys {
		t.Errorf("%d keys arrived, want %d", len(seen), keys)
	}
}

func TestProcessingGoesOnWhileAFloodOfDelaysReturns(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const flood = 100_000
	dir := writeChannel(t, ordersWith("name: store, type: queue, mode: batch, history: none"))
	url := pgtest.URL(t)
	serveCapped(t, nil, dir, url).kill()
	conn := storeWaiting(t, url, flood, true, "now()")
	// The first commit that settles anything notes how many are still delayed.
	if _, err := conn.Exec(t.Context(), `
		CREATE TABLE still_delayed (n bigint);
		CREATE FUNCTION note_delayed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.still_delayed SELECT (SELECT count(*) FROM sluice.pending WHERE queue_id = 1 AND delayed)
			WHERE NOT EXISTS (SELECT FROM public.still_delayed);
			RETURN NULL;
		END $$;
		CREATE TRIGGER note_delayed AFTER INSERT ON sluice.outcome EXECUTE FUNCTION note_delayed()`); err != nil {
		t.Fatal(err)
	}
	serveCapped(t, nil, dir, url).awaitQueue("store", counts{Processed: flood})
	var stillDelayed int
	if err := conn.QueryRow(t.Context(), `SELECT n FROM still_delayed`).Scan(&stillDelayed); err != nil || stillDelayed < flood/2 {
		t.Errorf("the first message was settled when only %d were still delayed (%v)", stillDelayed, err)
	}
}

func TestAFullTargetStopsOnlyTheKeysThatAreRoutedToIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, mode := range []string{"concurrency: 2", "mode: batch, concurrency: 2"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newSink(t, nil)
			p := serveCapped(t, nil, writeChannel(t, ordersWith(
				"name: store, type: queue, order_by: .customer, "+mode,
				"name: route, type: branch, match: first, routes: [{when: .refund, to: orders/refunds}, {to: orders/sales}]",
				"name: refunds, type: queue, quota: {messages: 1}",
				"name: sales, type: queue",
				sendTo(s),
			)), pgtest.URL(t))
			p.post("/api/v1/channels/orders/queues/refunds/pause", "")
			p.post("/api/v1/channels/orders/queues/refunds/messages", `{"n":"filler"}`)
			p.post(store+"/pause", "")
			var blocked []string
			for customer := range 10 {
				blocked = append(blocked, p.post(store+"/messages", fmt.Sprintf(`{"customer":%d,"refund":true,"n":"refund"}`, customer)))
			}
			behind := p.post(store+"/messages", `{"customer":0,"refund":false,"n":"behind"}`)
			p.post(store+"/messages", `{"customer":"ann","refund":false,"n":"free"}`)
			p.post(store+"/resume", "")

			s.want("free")
			p.awaitWaitingReason(blocked[9], "It is waiting to be handed over, because the queue orders/refunds is full.")
			p.awaitWaitingReason(behind, "behind message "+blocked[0])
			p.post("/api/v1/channels/orders/queues/refunds/resume", "")
			p.awaitQueue("sales", counts{Processed: 13})
			if got := s.received(); !slices.Contains(got, "behind") {
				t.Errorf("the partner has %v", got)
			}
		})
	}
}

func TestACycleOfBranchesMakesALimitedNumberOfCopies(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	dir := t.TempDir()
	names := []string{"orders", "left", "right"}
	for i, name := range names {
		addChannel(t, dir, name, fmt.Sprintf("name: %s\ndevices:\n- {name: store, type: queue, mode: batch}\n"+
			"- {name: both, type: branch, match: all, routes: [{to: %s/store}, {to: %s/store}]}\n", name, names[(i+1)%3], names[(i+2)%3]))
	}
	url := pgtest.URL(t)
	p := serveCapped(t, nil, dir, url)
	p.post(store+"/messages", "{}")
	conn := runSQL(t, url, "")
	enginetest.Eventually(t, func() error {
		var waiting, stored, errored int
		err := conn.QueryRow(t.Context(), `
			SELECT count(*) FILTER (WHERE state IN ('queued', 'delayed')), count(*) FILTER (WHERE state NOT IN ('queued', 'delayed')),
			       count(*) FILTER (WHERE state = 'errored' AND reason LIKE '%the limit is 1000%')
			FROM `+pgtest.StatesSQL+` s`).Scan(&waiting, &stored, &errored)
		if err != nil || waiting != 0 || stored != 1023 || errored != 512 {
			return fmt.Errorf("%d messages wait, %d are settled and %d met the limit (%w)", waiting, stored, errored, err)
		}
		return nil
	})
}

func TestEveryNodeSaysWhyAQueueMakesNoProgress(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	var hangs atomic.Bool
	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	s := newSink(t, func(string) int {
		if hangs.Load() {
			<-answer
		}
		return http.StatusOK
	})
	t.Cleanup(release)
	dir := writeChannel(t, ordersWith("name: store, type: queue", sendTo(s)+", timeout: 5m"))
	url := pgtest.URL(t)
	nodes := []*process{serveCapped(t, nil, dir, url, "--node", "a"), serveCapped(t, nil, dir, url, "--node", "b")}
	awaitReason := func(waiting, text string) {
		t.Helper()
		for _, p := range nodes {
			p.awaitWaitingReason(waiting, text)
			enginetest.Eventually(t, func() error {
				if reason := p.status().WaitingReason; !strings.Contains(reason, text) {
					return fmt.Errorf("the queue's reason is %q, want %q", reason, text)
				}
				return nil
			})
		}
	}
	hangs.Store(true)
	nodes[0].post(store+"/messages", `{"n":1}`)
	second := nodes[0].post(store+"/messages", `{"n":2}`)
	awaitReason(second, "waiting for the device erp to finish")

	conn := runSQL(t, url, `ALTER TABLE sluice.outcome ADD CONSTRAINT broken CHECK (false) NOT VALID`)
	release()
	awaitReason(second, `violates check constraint "broken"`)
	if _, err := conn.Exec(t.Context(), `ALTER TABLE sluice.outcome DROP CONSTRAINT broken`); err != nil {
		t.Fatal(err)
	}
	s.want("1", "2")
}
