package erasure_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const (
	ann = "Ann.Zyxwvut@example.com"
	bob = "bob@example.com"
	// planted is the part of ann that no escaping changes.
	planted = "zyxwvut"
)

type counts = record.Counts

// A rig is a node with a connection to its database. Its device partner acts on the word in a body's key "do".
type rig struct {
	*enginetest.Node
	t    *testing.T
	conn *pgx.Conn
	// A message that says "hang" is announced on hanging, and then waits until release is closed.
	hanging, release chan struct{}

	mu        sync.Mutex
	delivered []string
	log       bytes.Buffer
}

func newRig(t *testing.T, channels ...string) *rig {
	t.Helper()
	r := &rig{t: t, hanging: make(chan struct{}, 10), release: make(chan struct{})}
	partner := devices.ProcessorKind("partner", "Does what a body says.", struct{}{},
		func(_ struct{}, env devices.Env) (devices.Processor, error) {
			return enginetest.Script(func(ctx context.Context, m *devices.Message) devices.Result { return r.partner(ctx, env, m) }), nil
		})
	r.Node = enginetest.Start(t, enginetest.Setup{
		Channels: channels,
		Kinds:    append(builtin.Kinds(), partner),
		Options:  engine.Options{Node: "one", Log: slog.New(slog.NewTextHandler(r, nil))},
	})
	var err error
	r.conn, err = pgx.Connect(t.Context(), r.Setup.URL)
	r.must(err)
	t.Cleanup(func() { r.conn.Close(context.Background()) })
	return r
}

// Write collects the server's log.
func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) partner(ctx context.Context, env devices.Env, m *devices.Message) devices.Result {
	body := string(m.Body())
	m.Log(slog.LevelInfo, "sending "+body)
	switch {
	case strings.Contains(body, `"refuse"`):
		env.Log.Warn("the partner refuses a message", "reason", body)
		return devices.Fail(errors.New("no to " + body))
	case strings.Contains(body, `"down"`):
		_, withoutCustomer, _ := strings.Cut(body, ",")
		return devices.Cancel(errors.New("503: " + withoutCustomer))
	case strings.Contains(body, `"skip"`):
		return devices.Filter("not wanted: " + body)
	case strings.Contains(body, `"later"`):
		return devices.Delay(time.Now().Add(time.Hour))
	case strings.Contains(body, `"hang"`):
		r.hanging <- struct{}{}
		select {
		case <-r.release:
		case <-ctx.Done():
		}
		// There are more lines than the event log stores at once.
		for range 20 {
			env.Log.Warn("the partner was slow", "reason", body)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.delivered = append(r.delivered, body)
	return devices.Pass()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) queue(address string) *operate.Queue {
	r.t.Helper()
	channel, name, _ := strings.Cut(address, "/")
	q, err := r.FindQueue(r.t.Context(), channel, name)
	r.must(err)
	return q
}

func order(customer, id, do string) string {
	return fmt.Sprintf(`{"customer":%q,"id":%q,"do":%q}`, customer, id, do)
}

// send stores a body, and returns the message's id.
func (r *rig) send(address, sourceID, key, body string) string {
	r.t.Helper()
	id, _, err := r.queue(address).Enqueue(r.t.Context(), enginetest.Message(sourceID, key, body))
	r.must(err)
	return id
}

func (r *rig) await(address string, want counts) {
	r.t.Helper()
	enginetest.AwaitCounts(r.t, r.queue(address), want)
}

// act runs a bulk action to its end.
func (r *rig) act(address string, action operate.BulkAction) {
	r.t.Helper()
	action.By = "olga"
	job, err := r.queue(address).Act(r.t.Context(), action)
	r.must(err)
	r.awaitRows(`SELECT (finished_at IS NOT NULL)::text FROM sluice.job WHERE id = `+strconv.FormatInt(job.ID, 10), "true")
}

func request(value string, waiting bool) record.ErasureRequest {
	return record.ErasureRequest{Field: "customer", Value: value, Waiting: waiting, By: "root"}
}

func (r *rig) start(value string, waiting bool) string {
	r.t.Helper()
	started, err := r.Erasures.Start(r.t.Context(), request(value, waiting), "")
	r.must(err)
	return strconv.FormatInt(started.ID, 10)
}

// awaitErasure returns an erasure once its activity contains a text or, for the empty text, once it has finished.
func (r *rig) awaitErasure(id, activity string) (e record.Erasure) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() (err error) {
		e, err = r.Erasures.Get(r.t.Context(), id)
		reached := (activity == "") == (e.Activity == "") && strings.Contains(e.Activity, activity)
		if err == nil && !reached {
			r.mu.Lock()
			defer r.mu.Unlock()
			return fmt.Errorf("the erasure is %+v, and the log is\n%s", e, r.log.String())
		}
		return err
	})
	return e
}

func (r *rig) erase(value string, waiting bool) record.Erasure {
	r.t.Helper()
	return r.awaitErasure(r.start(value, waiting), "")
}

func (r *rig) exec(sql string) {
	r.t.Helper()
	_, err := r.conn.Exec(r.t.Context(), sql)
	r.must(err)
}

// rows returns the one text column of a query, with a line for each row.
func (r *rig) rows(sql string) string {
	r.t.Helper()
	rows, _ := r.conn.Query(r.t.Context(), sql)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	r.must(err)
	return strings.Join(lines, "\n")
}

func (r *rig) wantRows(sql, want string) {
	r.t.Helper()
	if got := r.rows(sql); got != want {
		r.t.Errorf("%s gives\n%s\nin place of\n%s", sql, linesNotIn(got, want), linesNotIn(want, got))
	}
}

func linesNotIn(text, other string) string {
	otherLines := strings.Split(other, "\n")
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(otherLines, line) })
	return strings.Join(lines, "\n")
}

func (r *rig) awaitRows(sql, want string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if got := r.rows(sql); got != want {
			return fmt.Errorf("%s gives %q, want %q", sql, got, want)
		}
		return nil
	})
}

// wholeRowsSQL gives everything that is stored about the messages m that meet a condition.
// The result stays the same when a run is divided, a fresh message gets a row in pending, or a source id moves to arrival.
func wholeRowsSQL(condition string) string {
	return `
		SELECT concat(to_jsonb(m) - 'remember_until', (SELECT s FROM ` + pgtest.StatesSQL + ` s WHERE id = m.id),
		       (SELECT p FROM sluice.pending p WHERE id = m.id
		        AND (since, key, size, order_rule, turn, device, due_at, meta, body)
		            IS DISTINCT FROM (m.received_at, m.key, m.size, m.order_rule, 0, '', NULL, NULL, NULL)),
		       (SELECT to_jsonb(o) - '{id,earlier,history}'::text[] FROM sluice.outcome o WHERE m.id BETWEEN id - earlier AND id),
		       ARRAY(SELECT (queue_id, source, source_id, expires_at)::text FROM sluice.known_id
		             WHERE message_id = m.id AND isfinite(expires_at) ORDER BY 1),
		       ARRAY(SELECT f::text FROM sluice.field f WHERE message_id = m.id ORDER BY 1))
		FROM sluice.message m WHERE ` + condition + ` ORDER BY id`
}

var (
	hexRun    = regexp.MustCompile(`x(?:[0-9a-f]{2})+`)
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{12,}={0,2}`)
)

// tablesWithValue runs pg_dump, and returns a line for each row that has the planted text: plain, in hex or in base64.
func (r *rig) tablesWithValue() (found string) {
	r.t.Helper()
	program := filepath.Join(r.rows(`SELECT setting FROM pg_config WHERE name = 'BINDIR'`), "pg_dump")
	dump, err := exec.CommandContext(r.t.Context(), program, r.Setup.URL).Output()
	r.must(err)
	var table string
	for line := range strings.Lines(string(dump)) {
		if name, isHeader := strings.CutPrefix(line, "COPY "); isHeader {
			table = strings.Fields(name)[0]
		}
		forms := line
		for _, run := range hexRun.FindAllString(line, -1) {
			decoded, _ := hex.DecodeString(run[1:])
			forms += string(decoded)
		}
		for _, run := range base64Run.FindAllString(line, -1) {
			decoded, _ := base64.StdEncoding.DecodeString(run)
			forms += string(decoded)
		}
		if strings.Contains(strings.ToLower(forms), planted) {
			found += fmt.Sprintf("%s: %.400s\n", table, strings.TrimSpace(line))
		}
	}
	return found
}

// wantErased checks that neither a dump nor the server's log has the planted text, and that the tables agree with each other.
func (r *rig) wantErased() {
	r.t.Helper()
	if found := r.tablesWithValue(); found != "" {
		r.t.Errorf("the dump still has the value:\n%s", found)
	}
	r.wantConsistent()
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.Contains(strings.ToLower(r.log.String()), planted) {
		r.t.Errorf("the server's log has the value:\n%s", r.log.String())
	}
}

// wantConsistent checks that the counts equal the rows, and that no row lacks its message.
func (r *rig) wantConsistent() {
	r.t.Helper()
	for _, state := range record.States() {
		stored := `SELECT count(*) FROM ` + pgtest.StatesSQL + ` s WHERE queue_id = c.queue_id AND state = '` + string(state) + `'`
		r.wantRows(wrongTotalsSQL(string(state), stored), "")
	}
	r.wantRows(wrongTotalsSQL("bytes", `
		SELECT coalesce(sum(size), 0) FROM `+pgtest.WaitingSQL+` w JOIN sluice.message USING (queue_id, id) WHERE queue_id = c.queue_id`), "")
	r.wantRows(`
		SELECT id::text FROM (
			SELECT id FROM `+pgtest.StatesSQL+` s UNION SELECT id FROM sluice.piece
			UNION SELECT message_id FROM sluice.field UNION SELECT message_id FROM sluice.wish UNION SELECT message_id FROM sluice.erasure_item
			EXCEPT SELECT id FROM sluice.message) orphans`, "")
	r.wantRows(`SELECT id::text FROM sluice.message EXCEPT SELECT id::text FROM `+pgtest.StatesSQL+` s`, "")
}

func wrongTotalsSQL(column, stored string) string {
	return fmt.Sprintf(`
		SELECT c::text FROM sluice.total c
		WHERE c.%[1]s + (SELECT coalesce(sum(%[1]s), 0) FROM sluice.tally WHERE queue_id = c.queue_id AND xid >= c.horizon) <> (%[2]s)`,
		column, stored)
}

// describe returns a line for each count.
func describe(result record.ErasureResult) string {
	var lines []string
	for _, c := range result.Counts {
		lines = append(lines, fmt.Sprintf("%s/%s %s %d %d %d", c.Channel, c.Queue, c.State, c.Removed, c.Emptied, c.Left))
	}
	return strings.Join(lines, "\n")
}

// wantReceipt checks an erasure's state and its counts, each as "QUEUE STATE REMOVED EMPTIED LEFT".
func (r *rig) wantReceipt(e record.Erasure, state string, lines ...string) {
	r.t.Helper()
	if want := strings.Join(lines, "\n"); e.State() != state || describe(e.ErasureResult) != want {
		r.t.Errorf("the erasure is %s with\n%s\nwant %s with\n%s\nin full: %+v", e.State(), describe(e.ErasureResult), state, want, e)
	}
}
