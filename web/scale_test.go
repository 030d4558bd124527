package web

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/humanize"
)

var stored = flag.Int("stored", 3_000_000, "the messages in BenchmarkPagesAtScale's larger database")

// disabledChannel processes nothing, so what is stored stays as it is.
const disabledChannel = `
name: orders
devices:
- {name: store, type: queue, disabled: true, fields: {order_id: .order_id, customer: .customer}}
`

// fillSQL stores the messages 1 to $1 in the only queue, $2 apart and ending at $3. Of each hundred,
// three are errored, two filtered, and one each shelved, queued and delayed. The processed ones share a run.
// A queued message is fresh until 2,000 have overtaken it. The last $4 messages are a backlog of fresh ones.
const fillSQL = `
	WITH made AS NOT MATERIALIZED (
		SELECT n, (SELECT id FROM sluice.queue) AS queue, $3::timestamptz - ($1 - n) * $2::interval AS at, 'key-' || n % 1000 AS key,
		       format('{"customer":"C-%s","order_id":"A-%s"}', n % 100, n) AS fields,
		       convert_to(rpad(format('{"customer":"C-%s","order_id":"A-%s","note":"', n % 100, n), 198, 'x') || '"}', 'UTF8') AS body,
		       state, state = 'queued' AND n > $1 - $4::int - 2000 AS fresh
		FROM generate_series(1, $1::int) n, coalesce(
			CASE WHEN n > $1 - $4 THEN 'queued' END,
			('{errored,errored,errored,filtered,filtered,shelved,queued,delayed}'::text[])[n % 100 + 1], 'processed') AS state),
	message AS (
		INSERT INTO sluice.message (id, queue_id, received_at, trace_id, parent_id, size, hops, ahead, key, source, source_id,
			fields, meta, body)
		SELECT n, queue, at, rpad(lpad(to_hex(n), 11, '0'), 32, '1')::uuid, 0, 200, 0, false, key, '', '', fields, '', body FROM made),
	pending AS (
		INSERT INTO sluice.pending (id, queue_id, since, size, meta_size, key, delayed, due_at)
		SELECT n, queue, at, 200, 0, key, state = 'delayed', CASE WHEN state = 'delayed' THEN now() + interval '1 day' END
		FROM made WHERE state IN ('queued', 'delayed') AND NOT fresh),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, history, earlier)
		SELECT max(n), queue, max(at) + interval '40 ms', state::sluice.state, 1, 1, 0, 0, '',
		       CASE WHEN state = 'processed' THEN '' ELSE 'the partner said no to A-' || max(n) END, string_agg('', chr(30)), count(*) - 1
		FROM made WHERE state NOT IN ('queued', 'delayed')
		GROUP BY CASE WHEN state = 'processed' THEN n / 100 ELSE n END, state, queue ORDER BY 1),
	watermark AS (UPDATE sluice.watermark SET id = (SELECT min(n) - 1 FROM made WHERE fresh)),
	field AS (
		INSERT INTO sluice.field (message_id, queue_id, name, value)
		SELECT n, queue, 'order_id', 'A-' || n FROM made UNION ALL SELECT n, queue, 'customer', 'C-' || n % 100 FROM made),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, delayed, processed, filtered, errored, shelved, bytes)
		SELECT queue, (state = 'queued')::int * count(*), (state = 'delayed')::int * count(*), (state = 'processed')::int * count(*),
		       (state = 'filtered')::int * count(*), (state = 'errored')::int * count(*), (state = 'shelved')::int * count(*),
		       (state IN ('queued', 'delayed'))::int * count(*) * 200
		FROM made GROUP BY queue, state)
	SELECT setval('sluice.message_id', $1)`

func execute(t testing.TB, url, sql string, args ...any) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), sql, args...); err != nil {
		t.Fatal(err)
	}
}

// A filledSite is a server that was started on a database with size messages.
type filledSite struct {
	*httptest.Server
	size int
}

func newFilledSite(b *testing.B, size int) filledSite {
	node := enginetest.Start(b, enginetest.Setup{Channels: []string{disabledChannel}, Options: engine.Options{Log: slog.New(slog.DiscardHandler)}})
	node.Stop()
	execute(b, node.Setup.URL, fillSQL, size, 10*time.Millisecond, time.Now(), size/10)
	execute(b, node.Setup.URL, `VACUUM ANALYZE`)
	node = enginetest.Start(b, node.Setup)
	server := httptest.NewServer(New(node.Node, Options{Token: testToken}))
	b.Cleanup(server.Close)
	return filledSite{server, size}
}

// A timedPage gives, for a database's size, an address and a text that the right response contains.
type timedPage struct {
	name string
	ask  func(size int) (path, want string)
}

func timedPages() []timedPage {
	at := func(name, path, want string) timedPage {
		return timedPage{name, func(int) (string, string) { return path, want }}
	}
	// middle asks about the processed message in the middle of the queue.
	middle := func(name, path string, offset int) timedPage {
		return timedPage{name, func(size int) (string, string) {
			id := size/200*100 + 50
			return fmt.Sprint(path, id+offset), fmt.Sprintf(`href="/messages/%d"`, id)
		}}
	}
	pages := []timedPage{at("overview", "/", "orders"), at("all", store, `rel="next"`)}
	for _, state := range record.States() {
		pages = append(pages, at(string(state), store+"?state="+string(state), `rel="next"`))
	}
	return append(pages,
		middle("deep page", store+"?state=processed&cursor=", 1),
		middle("rare field", store+"?field.order_id=A-", 0),
		at("common field", store+"?field.customer=C-50", `rel="next"`),
		middle("search box", "/search?q=A-", 0),
	)
}

func (s filledSite) time(b *testing.B, page timedPage) time.Duration {
	path, want := page.ask(s.size)
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, s.URL+path, nil)
	if err != nil {
		b.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+testToken)
	start := time.Now()
	response, err := s.Client().Do(request)
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	took := time.Since(start)
	if err != nil || response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		b.Fatalf("%s gives %s without %q (%v):\n%.3000s", path, response.Status, want, err, body)
	}
	return took
}

// BenchmarkPagesAtScale asks for the same pages of 30,000 stored messages and
// of 3 million, alternately, and reports the median times and their ratios.
//
//	go test ./web -run '^$' -bench PagesAtScale -benchtime 50x -timeout 30m [-stored 300000]
func BenchmarkPagesAtScale(b *testing.B) {
	const few = 30_000
	if *stored < few {
		b.Fatalf("-stored must be at least %d", few)
	}
	sites := [2]filledSite{newFilledSite(b, few), newFilledSite(b, *stored)}
	pages := timedPages()
	times := make([][2][]time.Duration, len(pages))
	for b.Loop() {
		for i, page := range pages {
			for j, site := range sites {
				times[i][j] = append(times[i][j], site.time(b, page))
			}
		}
	}
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	worst := 0.0
	fmt.Fprintf(table, "page\t%s\t%s\tratio\t\n", humanize.Number(few), humanize.Number(int64(*stored)))
	for i, page := range pages {
		small := median(times[i][0])
		large := median(times[i][1])
		worst = max(worst, large/small)
		fmt.Fprintf(table, "%s\t%.1f ms\t%.1f ms\t%.2f\t\n", page.name, small, large, large/small)
	}
	if err := table.Flush(); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(worst, "worst-ratio")
}
