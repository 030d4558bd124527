package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/engine/replay"
	"github.com/sluice-engine/sluice/internal/cli"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const secret = "s3cret-value"

const orders = `
name: orders
devices:
  - {name: in, type: tap}
  - {name: real, type: filter, keep: '.id != "probe"', reason: a probe}
  - {name: stamp, type: transform, jq: '. + {seen: true}'}
  - {name: store, type: queue}
  - {name: paid, type: filter, keep: '.id != "unpaid"', reason: not paid}
  - {name: route, type: branch, routes: [{when: '.id == "refund"', to: other/store}], otherwise: continue}
  - {name: shape, type: transform, jq: '{id, total: .total, items: (.items // [1])}'}
  - {name: erp, type: http-send, url: 'PARTNER/orders/{{ .id }}', retry: {attempts: 3, initial: 1ms, max: 1ms}}
  - {name: parts, type: split, items: .items}
  - {name: lines, type: queue}
  - {name: price, type: http-send, url: 'PARTNER/price', pass_reply: true}
`

const other = `
name: other
devices:
  - {name: store, type: queue}
  - {name: sign, type: transform, jq: '. + {token: "${secret:REPLAY_TEST_TOKEN}"}'}
  - {name: bank, type: http-send, url: 'PARTNER/refuse?key=${secret:REPLAY_TEST_TOKEN}'}
`

const gaps = `
name: gaps
devices:
  - {name: erased, type: queue, delete_body_on: [processed]}
  - {name: bare, type: queue, history: none}
  - {name: short, type: queue, history_max_bytes: 4}
  - {name: ask, type: http-send, url: 'PARTNER/price', pass_reply: true}
  - {name: own, type: queue}
  - {name: mine, type: mine}
  - {name: closed, type: queue, disabled: true}
`

// A fixture is a running engine that has handled some messages.
type fixture struct {
	url, partner string
	kinds        []devices.Kind
}

func partner(t *testing.T) string {
	var mu sync.Mutex
	calls := map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		calls[r.URL.Path]++
		id := filepath.Base(r.URL.Path)
		n := calls[r.URL.Path]
		switch {
		case id == "price":
			fmt.Fprintf(w, `{"price": %d}`, n)
		case id == "refuse", id == "requeued" && n == 1, bytes.Contains(body, []byte(`"total":"`)):
			http.Error(w, "no", http.StatusUnprocessableEntity)
		case id == "flaky" && n < 3, id == "broken":
			http.Error(w, "oops", http.StatusInternalServerError)
		case id == "outage" && n == 1:
			http.Error(w, "later", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func newFixture(t *testing.T) fixture {
	tap := enginetest.NewTap()
	mine := devices.DestinationKind("mine", "Passes.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) { return passer{}, nil })
	f := fixture{partner: partner(t), kinds: append(builtin.Kinds(), tap.Kind(), mine)}
	node := enginetest.Start(t, enginetest.Setup{
		Channels: []string{f.text(orders), f.text(other), f.text(gaps)}, Kinds: f.kinds, Env: map[string]string{"REPLAY_TEST_TOKEN": secret},
	})
	f.url = node.Setup.URL
	ids := map[string]string{}
	for i, body := range []string{
		`{"id":"probe"}`, `{"id":"unpaid"}`, `{"id":"refund"}`, `{"id":"plain","total":1,"items":[1,2]}`, `{"id":"flaky","total":2}`,
		`{"id":"broken","total":3}`, `{"id":"outage","total":4}`, `{"id":"requeued","total":5}`, `{"id":"text","total":"6"}`, `[]`,
	} {
		ids[body] = tap.Emit(t.Context(), enginetest.Message(fmt.Sprint(i), "", body))[0].ID
	}
	store := node.MustQueue(t, "orders", "store")
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 4, Filtered: 2, Errored: 4})
	for _, o := range []operate.BulkAction{
		{Action: record.Requeue, IDs: []string{ids[`{"id":"requeued","total":5}`], ids[`{"id":"outage","total":4}`]}},
		{Action: record.Shelve, IDs: []string{ids[`{"id":"broken","total":3}`]}},
	} {
		if _, err := store.Act(t.Context(), o); err != nil {
			t.Fatal(err)
		}
	}
	enginetest.Enqueue(t, node.MustQueue(t, "gaps", "erased"), "", `{}`)
	enginetest.AwaitCounts(t, node.MustQueue(t, "orders", "lines"), record.Counts{Processed: 6})
	enginetest.AwaitCounts(t, store, record.Counts{Processed: 5, Filtered: 2, Errored: 2, Shelved: 1})
	enginetest.AwaitCounts(t, node.MustQueue(t, "other", "store"), record.Counts{Errored: 1})
	enginetest.AwaitCounts(t, node.MustQueue(t, "gaps", "closed"), record.Counts{Queued: 1})
	return f
}

func (f fixture) text(channel string) string {
	return strings.NewReplacer("PARTNER", f.partner, "HOST", strings.TrimPrefix(f.partner, "http://")).Replace(channel)
}

// run replays a channel, and returns the exit code and all that was printed.
func (f fixture) run(t *testing.T, channel string, flags ...string) (code int, stdout, stderr string) {
	file := filepath.Join(t.TempDir(), "new.yaml")
	if err := os.WriteFile(file, []byte(f.text(channel)), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, log strings.Builder
	code = cli.Run(append([]string{"replay", "--channel", file, "--database-url", f.url}, flags...), f.kinds, &out, &log)
	return code, out.String(), log.String()
}

func (f fixture) report(t *testing.T, channel string, flags ...string) (r replay.Report) {
	t.Helper()
	code, stdout, stderr := f.run(t, channel, append(flags, "--json")...)
	if err := json.Unmarshal([]byte(stdout), &r); code != 0 || err != nil {
		t.Fatalf("exit %d, %v: %s%s", code, err, stdout, stderr)
	}
	return r
}

func wantGroups(t *testing.T, groups []replay.Group, want ...string) {
	t.Helper()
	var got []string
	for _, g := range groups {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%d %s %s: %s", g.Count, g.Queue, g.Kind, g.Summary)), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the groups are\n%s\nand should be\n%s\n%+v", strings.Join(got, "\n"), strings.Join(want, "\n"), groups)
	}
}

func TestReplay(t *testing.T) {
	t.Parallel()
	f := newFixture(t)

	t.Run("an unchanged channel shows no difference", func(t *testing.T) {
		if r := f.report(t, orders, "--fail-on-difference"); r.Messages != 16 || r.Same != 16 {
			t.Errorf("%+v", r)
		}
	})

	for name, c := range map[string]struct {
		old, edited string
		want        []string
		diff        string
	}{
		"a refused request is fixed": {"total: .total", "total: (.total | tonumber)", []string{"1 store request: refused by erp, which would now be sent something else"},
			`- .total: "6"|+ .total: 6|if it is accepted, it would be processed`},
		"JSON is formatted differently": {
			`jq: '{id, total: .total, items: (.items // [1])}'`,
			`template: '{ "total": {{ .total | tojson }}, "items": {{ .items // [1] | tojson }}, "id": "{{ .id }}" }'`,
			nil, "",
		},
		"a filter is narrower": {
			`.id != "unpaid"`, `.id != "unpaid" and .id != "plain"`,
			[]string{"1 store outcome: processed, and would be filtered at paid"},
			"+ not paid|erp would no longer be sent it",
		},
		"a filter ahead is wider": {
			`.id != "probe"`, `.id != ""`, []string{"1 store outcome: filtered at real, and would be processed"},
			"- a probe|erp would now be sent it|+ POST PARTNER/orders/probe",
		},
		"a reason is reworded": {
			"not paid", "unpaid", []string{"1 store reason: would be filtered at paid for another reason"},
			"- not paid|+ unpaid",
		},
		"a retry is dropped": {
			"attempts: 3", "attempts: 2", []string{"1 store outcome: processed, and would be errored at erp"},
			"+ HOST answered 500 Internal Server Error: oops",
		},
		"a route leads elsewhere": {
			"other/store", "far/away", []string{"1 store route: went to other/store, and would go to far/away"},
			"- other/store|+ far/away",
		},
		"a URL changes": {
			"/price", "/cost", []string{"6 lines sent: price would be sent something else"},
			"- POST PARTNER/price|+ POST PARTNER/cost",
		},
		"a body changes": {
			"{seen: true}", `if .id == "unpaid" then {} else {seen: true} end`,
			[]string{"1 store body: would leave with another body"}, "- .seen: true",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := f.report(t, strings.Replace(orders, c.old, c.edited, 1))
			wantGroups(t, r.Differences, c.want...)
			if r.NotCompared != 0 {
				t.Errorf("not compared: %+v", r.Skipped)
			}
			if len(r.Differences) > 0 {
				if got := strings.Join(r.Differences[0].Samples[0].Diff, "|"); got != f.text(c.diff) {
					t.Errorf("the diff is %s", got)
				}
			}
		})
	}

	t.Run("an edit that may change the parts says that they were only counted", func(t *testing.T) {
		r := f.report(t, strings.Replace(orders, "items: .items}", "items: '.items | map(. + 1)'}", 1), "--state", "processed")
		wantGroups(t, r.Notes, "4 store : the messages that parts makes were compared by their number, and not by their bodies")
	})

	t.Run("what cannot be compared is counted", func(t *testing.T) {
		wantGroups(t, f.report(t, gaps).Skipped, "1 erased : the body was erased", "1 bare : the history was not kept",
			"1 short : the reply to ask was cut or masked, or is not text", "1 own : the device mine cannot be rehearsed", "1 closed : still waiting")
		wantGroups(t, f.report(t, strings.Replace(orders, "name: lines", "name: rows", 1), "--queue", "lines").Skipped,
			"6 lines : the queue is not in the new file")
	})

	t.Run("flags pick the messages", func(t *testing.T) {
		for flags, want := range map[string]int64{
			"--queue orders/lines": 6,
			"--state errored":      2,
			"--limit 11":           11,
			"--until 1h":           0,
			"--since 2999-01-01":   0,
		} {
			if r := f.report(t, orders, strings.Fields(flags)...); r.Messages != want || r.Limited != (want == 11) {
				t.Errorf("%s: %+v", flags, r)
			}
		}
	})

	t.Run("an unset secret is neither a difference nor shown", func(t *testing.T) {
		if r := f.report(t, other); r.Same != 1 {
			t.Errorf("%+v", r)
		}
		code, out, _ := f.run(t, strings.Replace(other, "{token:", "{key:", 1), "--fail-on-difference")
		if code != 1 || strings.Contains(out, secret) || !strings.Contains(out, "+ .key: (not shown") {
			t.Errorf("exit %d: %q", code, out)
		}
	})

	t.Run("control characters are escaped", func(t *testing.T) {
		edited := strings.Replace(orders, "{id, total", `{"\u001b[2J\u009b": 1, id, total`, 1)
		if _, out, _ := f.run(t, edited); strings.ContainsAny(out, "\x1b\u009b") || !strings.Contains(out, `+ ."\u001b[2J\u009b": 1`) {
			t.Errorf("%q", out)
		}
		if _, out, _ := f.run(t, edited, "--json"); !strings.Contains(out, `[2J\u009b\": 1`) {
			t.Errorf("%q", out)
		}
	})

	t.Run("mistakes are named", func(t *testing.T) {
		for flags, want := range map[string]string{
			"--queue nope": `no queue "nope"`, "--state queued": "--state is one of", "--since soon": "is a time such as",
			"--until 2d": "must be later", "--until 1h --fail-on-difference": "no message could be compared",
		} {
			if code, _, stderr := f.run(t, orders, strings.Fields(flags)...); code != 1 || !strings.Contains(stderr, want) {
				t.Errorf("%s: exit %d: %s", flags, code, stderr)
			}
		}
	})
}

func TestAnotherSchemaIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	f := fixture{url: pgtest.URL(t), partner: "http://127.0.0.1:1", kinds: builtin.Kinds()}
	refused := func(want string) {
		t.Helper()
		if code, _, stderr := f.run(t, other); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("exit %d: %s", code, stderr)
		}
	}
	refused("has no tables")
	if schema, err := repository.Migrate(t.Context(), f.url, nil); err != nil || schema.Found != 0 {
		t.Fatalf("the replay left %+v, %v", schema, err)
	}
	refused(`knows no channel "other"`)
	conn, err := pgx.Connect(t.Context(), f.url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), `INSERT INTO sluice.migration (version_id, is_applied) VALUES (9999, true)`); err != nil {
		t.Fatal(err)
	}
	refused("a newer Sluice")
}

type passer struct{}

func (passer) Process(context.Context, *devices.Message) devices.Result { return devices.Pass() }
