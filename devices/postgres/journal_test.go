package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const outbox = `
	CREATE TABLE outbox (n int PRIMARY KEY, sent bool DEFAULT false); INSERT INTO outbox SELECT generate_series(1, 6);
	CREATE FUNCTION pop() RETURNS TABLE (n int) LANGUAGE sql AS 'DELETE FROM outbox WHERE n = (SELECT min(n) FROM outbox) RETURNING n'`

// A pipeline is a channel with a postgres device, and then a device that
// records bodies. That device fails messages while failing is set, and cancels
// them while waiting is set.
type pipeline struct {
	*enginetest.Node
	tap              *enginetest.Tap
	failing, waiting atomic.Bool

	mu     sync.Mutex
	bodies []string
}

func startPipeline(t *testing.T, url, queue, device string) *pipeline {
	t.Helper()
	p := &pipeline{tap: enginetest.NewTap()}
	note := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
		if p.waiting.Load() {
			return devices.Cancel(errors.New("it is away"))
		}
		if p.failing.Load() {
			return devices.Fail(errors.New("it is refused"))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.bodies = append(p.bodies, string(m.Body()))
		return devices.Pass()
	})
	p.Node = enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{postgres.Kind(), p.tap.Kind(), note.Kind("note")}, Channels: []string{fmt.Sprintf(`
name: c
devices:
  - {name: in, type: tap}
  - {name: q, type: queue, %s}
  - {name: db, type: postgres, url: %q, %s}
  - {name: note, type: note}`, queue, url, device)}})
	return p
}

func (p *pipeline) expect(t *testing.T, want ...string) {
	t.Helper()
	enginetest.AwaitCounts(t, p.MustQueue(t, "c", "q"), record.Counts{Processed: int64(len(want))})
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.bodies, want) {
		t.Errorf("got %q, want %q", p.bodies, want)
	}
}

func TestALostCommitLosesNoResultAndRepeatsNoWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	const first = "(SELECT min(n) FROM outbox WHERE NOT sent)"
	for name, c := range map[string]struct{ queue, device string }{
		"delete":   {"mode: regular", `into: body, statement: "DELETE FROM outbox WHERE n = ` + first + ` RETURNING n"`},
		"update":   {"mode: regular", `into: body, statement: "UPDATE outbox SET sent = true WHERE n = ` + first + ` RETURNING n"`},
		"function": {"mode: regular", `into: body, statement: "SELECT * FROM pop()"`},
		"batch":    {"mode: batch", `into: body, statement: "WITH d AS (SELECT * FROM pop()) SELECT * FROM d"`},
		"filter":   {"mode: regular", `no_row: filter, params: [.n], statement: "DELETE FROM outbox WHERE n = $1"`},
	} {
		for _, committed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", committed), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, outbox)
				proxy := enginetest.NewProxy(t, f.url)
				proxy.CutRequest("COMMIT", committed)
				p := startPipeline(t, proxy.URL, c.queue, c.device)
				want := []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}
				var messages []*devices.Message
				for _, body := range want {
					messages = append(messages, enginetest.Message(body, "key", body))
				}
				p.tap.Emit(t.Context(), messages...)
				p.expect(t, want...)
				f.expect("SELECT string_agg(n::text, ' ' ORDER BY n) FROM outbox WHERE NOT sent", "4 5 6")
				if proxy.Lost() != 1 {
					t.Errorf("%d commits were cut, want 1", proxy.Lost())
				}
			})
		}
	}
}

func TestSavedResultsAreDeletedWhenTheirMessagesAreSettled(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	p := startPipeline(t, newFixture(t, outbox).url, "mode: regular", `into: body, statement: "SELECT * FROM pop()"`)
	p.tap.Emit(t.Context(), enginetest.Message("", "", ""))
	p.expect(t, `{"n":1}`)
	q := p.MustQueue(t, "c", "q")
	p.waiting.Store(true)
	p.tap.Emit(t.Context(), enginetest.Message("", "", ""))
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 1, Queued: 1})
	own := connectTo(t, p.Setup.URL)
	enginetest.Eventually(t, func() error {
		if _, err := p.Maintenance.Maintain(t.Context()); err != nil {
			return err
		}
		const kept = "SELECT string_agg((message_id IN (SELECT id FROM " + pgtest.WaitingSQL + " w))::text, ' ') FROM sluice.journal"
		if got := own.text(kept); got != "true" {
			return fmt.Errorf("whether the entries' messages wait: %q", got)
		}
		return nil
	})
}

func TestALookupSavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	p := startPipeline(t, newFixture(t, outbox).url, "mode: synchronous", `into: body, statement: "SELECT min(n) AS n FROM outbox"`)
	p.tap.Emit(t.Context(), enginetest.Message("a", "", ""))
	p.expect(t, `{"n":1}`)
	connectTo(t, p.Setup.URL).expect("SELECT count(*) FROM sluice.journal", "0")
}

func TestARedeliveryToASynchronousQueueGetsTheFirstResult(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine")
	}
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id serial, name text UNIQUE)")
	p := startPipeline(t, f.url, "mode: synchronous", `into: body, params: [.name], statement: "INSERT INTO t (name) VALUES ($1) RETURNING id"`)
	p.failing.Store(true)
	p.tap.Emit(t.Context(), enginetest.Message("a", "", `{"name":"ann"}`), enginetest.Message("b", "", `{"name":"bob"}`))
	p.failing.Store(false)
	p.tap.Emit(t.Context(), enginetest.Message("a", "", `{"name":"ann"}`), enginetest.Message("b", "", `{"name":"corrected"}`))
	if want := []string{`{"id":1}`, `{"id":3}`}; !slices.Equal(p.bodies, want) {
		t.Errorf("got %q, want %q", p.bodies, want)
	}
}

func TestRowsThatDoNotFitTheMessageStayInTheirTable(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs its own database for a rare case")
	}
	t.Parallel()
	f := newFixture(t, outbox)
	for _, more := range []string{"into: body", "into: body\nrows: all\nmax_result: 20", "into: body.rows\nrows: all"} {
		expectResult(t, f.open("DELETE FROM outbox RETURNING n", more).Process(t.Context(), devices.NewMessage([]byte("no object"))), devices.Failed, true, "")
		f.expect("SELECT count(*) FROM outbox", "6")
	}
}

// A changedJournal is one that another node writes to first.
type changedJournal struct{}

func (changedJournal) Read(_ context.Context, messages []*devices.Message) ([]devices.Entry, error) {
	return make([]devices.Entry, len(messages)), nil
}

func (changedJournal) Write(context.Context, []*devices.Message, []devices.Entry) error {
	return errors.New("it has changed")
}

func TestAResultThatCannotBeSavedIsRolledBack(t *testing.T) {
	t.Parallel()
	f, env := newFixture(t, outbox), devicetest.Env(t)
	env.Journal = changedJournal{}
	p := openWith(t, env, settings(f.url, "SELECT * FROM pop()", "into: body"))
	expectResult(t, p.Process(t.Context(), devices.NewMessage(nil)), devices.Cancelled, false, "it has changed")
	f.expect("SELECT count(*) FROM outbox", "6")
}

func TestABatchPostponesWhatItHasNoRoomFor(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves 40 MB of results")
	}
	t.Parallel()
	const count = 40
	f := newFixture(t, fmt.Sprintf(ledger, ""))
	p := f.open(insert+" RETURNING repeat('x', 1000000)", "params: [.]", "into: body")
	var rest []*devices.Message
	var want []string
	for n := range count {
		want = append(want, fmt.Sprint(n))
		rest = append(rest, keyed("key:"+want[n])...)
	}
	for len(rest) > 0 {
		results := p.ProcessBatch(t.Context(), rest)
		passed := slices.IndexFunc(results, func(r devices.Result) bool { return r != devices.Pass() })
		if passed < 0 {
			passed = len(results)
		}
		if passed == 0 || passed > 17 || slices.ContainsFunc(results[passed:], func(r devices.Result) bool { return !r.Postponed }) {
			t.Fatalf("got %s", outcomes(results))
		}
		rest = rest[passed:]
	}
	f.expect(written, strings.Join(want, " "))
}
