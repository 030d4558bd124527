package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// A pollCluster is two nodes whose channels write each message's number and row into the table arrived.
// A delivery that a kill repeats has the same number, so the table shows how often a row was stored.
type pollCluster struct {
	t                        *testing.T
	shopURL, store, channels string
	shop                     *pgxpool.Pool
	nodes                    [2]*process
	// rows is how many rows each channel must deliver.
	rows map[string]int
}

func newPollCluster(t *testing.T, schema string) *pollCluster {
	c := &pollCluster{t: t, shopURL: pgtest.URL(t), store: pgtest.URL(t), channels: t.TempDir(), rows: map[string]int{}}
	var err error
	c.shop, err = pgxpool.New(t.Context(), c.shopURL)
	requireNoError(t, err)
	t.Cleanup(c.shop.Close)
	_, err = c.shop.Exec(t.Context(), "CREATE TABLE arrived (message bigint PRIMARY KEY, channel text, id bigint);"+schema)
	requireNoError(t, err)
	return c
}

// add writes a channel. source has the type and the settings of its source, in which SHOP is the database's URL.
func (c *pollCluster) add(name string, rows int, source string) {
	c.rows[name] = rows
	text := fmt.Sprintf(`name: %[1]s
devices:
- {name: in, %[2]s}
- {name: store, type: queue, mode: batch}
- name: out
  type: postgres
  url: SHOP
  statement: INSERT INTO arrived VALUES ($1, '%[1]s', $2) ON CONFLICT DO NOTHING
  params: [$id, .id]
`, name, source)
	addChannel(c.t, c.channels, name, strings.ReplaceAll(text, "SHOP", strconv.Quote(c.shopURL)))
}

// restart kills a node, if it runs, and starts it again.
func (c *pollCluster) restart(node int) {
	if c.nodes[node] != nil {
		c.nodes[node].kill()
	}
	c.nodes[node] = serveCapped(c.t, nil, c.channels, c.store, "--node", fmt.Sprint("node-", node))
}

// killOwner restarts the node that runs a channel's source.
func (c *pollCluster) killOwner(channel string) {
	var status struct{ Owner string }
	enginetest.Eventually(c.t, func() error {
		c.nodes[0].call(http.MethodGet, "/api/v1/channels/"+channel+"/queues/store", "", &status)
		if status.Owner == "" {
			return fmt.Errorf("%s has no owner", channel)
		}
		return nil
	})
	c.restart(int(status.Owner[len(status.Owner)-1] - '0'))
}

func (c *pollCluster) count(sql string, args ...any) (n int) {
	requireNoError(c.t, c.shop.QueryRow(c.t.Context(), sql, args...).Scan(&n))
	return n
}

// awaitRows waits for as long as the number of a channel's rows grows, until it is n.
func (c *pollCluster) awaitRows(channel string, n int) {
	c.t.Helper()
	for have := 0; have < n; {
		before := have
		enginetest.Eventually(c.t, func() error {
			time.Sleep(200 * time.Millisecond)
			have = c.count("SELECT count(DISTINCT id) FROM arrived WHERE channel = $1", channel)
			if have == before {
				return fmt.Errorf("%s has delivered %d rows of %d", channel, have, n)
			}
			return nil
		})
	}
}

func (c *pollCluster) wantEachRowOnce() {
	c.t.Helper()
	for channel, rows := range c.rows {
		c.awaitRows(channel, rows)
		enginetest.Eventually(c.t, func() error {
			var status queueStatus
			c.nodes[0].call(http.MethodGet, "/api/v1/channels/"+channel+"/queues/store", "", &status)
			if status.Counts != (counts{Processed: rows}) {
				return fmt.Errorf("%s has %+v for %d rows", channel, status.Counts, rows)
			}
			return nil
		})
	}
}

// writeOutOfOrder commits rows in transactions of random size and length. The rows of one transaction have equal times.
func writeOutOfOrder(ctx context.Context, url string, writer, rows int) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	random := rand.New(rand.NewPCG(17, uint64(writer)))
	for transaction := 0; rows > 0; transaction++ {
		size := min(rows, []int{1, 10, 100, 100, 700}[random.IntN(5)])
		open := []time.Duration{0, 0, 20 * time.Millisecond, 200 * time.Millisecond, 1500 * time.Millisecond}[random.IntN(5)]
		if writer < 2 && transaction == 1 {
			open = 13 * time.Second // longer than the source waits
		}
		// Half of the time passes before the rows get their ids, and half after it.
		sql := fmt.Sprintf(`BEGIN; SELECT pg_sleep(%[1]f);
			WITH e AS (INSERT INTO events (writer) SELECT %[2]d FROM generate_series(1, %[3]d) RETURNING id)
			INSERT INTO outbox SELECT id FROM e WHERE %[2]d < 2; SELECT pg_sleep(%[4]f);`,
			min(open/2, time.Second).Seconds(), writer, size, (open - min(open/2, time.Second)).Seconds())
		end := "ROLLBACK"
		if transaction%10 != 9 {
			end = "COMMIT"
			rows -= size
		}
		if _, err := conn.Exec(ctx, sql+end); err != nil {
			return err
		}
	}
	return nil
}

func TestEachRowArrivesOnceFromWritersThatCommitOutOfOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const writers, rows = 16, 100_000
	c := newPollCluster(t, `
		CREATE TABLE events (id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), writer int);
		CREATE INDEX ON events (at);
		CREATE TABLE outbox (id bigint PRIMARY KEY)`)
	const poll = "type: postgres-poll, url: SHOP, "
	c.add("by-id", rows, poll+`cursor: id, query: "SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT 500"`)
	c.add("by-time", rows, poll+`cursor: at, query: "SELECT * FROM events WHERE at > $1 ORDER BY at LIMIT 500"`)
	c.add("outbox", 2*rows/writers, poll+`id: id, query: "SELECT id FROM outbox ORDER BY id", after_store: "DELETE FROM outbox WHERE id = ANY($1)"`)
	c.restart(0)
	c.restart(1)

	var writing sync.WaitGroup
	defer writing.Wait()
	for writer := range writers {
		writing.Go(func() {
			if err := writeOutOfOrder(t.Context(), c.shopURL, writer, rows/writers); err != nil {
				t.Error(err)
			}
		})
	}
	for round, channel := range []string{"outbox", "by-id", "by-time", "by-id", "by-time"} {
		c.awaitRows(channel, 1+round*rows/6)
		c.killOwner(channel)
	}
	writing.Wait()
	c.wantEachRowOnce()

	late := c.count("SELECT count(*) FROM (SELECT id < lag(id) OVER (ORDER BY message) AS late FROM arrived WHERE channel = 'by-id') a WHERE late")
	t.Logf("%d times a row came after one with a higher id", late)
}

// A ticketAPI has 10,000 items in pages of 100, and an empty page in their middle. Some requests get a 429.
type ticketAPI struct{ requests atomic.Int64 }

const tickets = 10_000

func (a *ticketAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.requests.Add(1)%25 == 0 {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	const size, emptyPage = 100, 50
	number, _ := strconv.Atoi(r.URL.Query().Get("page"))
	first := number * size
	if number > emptyPage {
		first -= size
	}
	page := map[string]any{}
	items := []any{}
	for id := first; id < first+size && number != emptyPage; id++ {
		items = append(items, map[string]int{"id": id})
	}
	page["data"] = items
	if first+size < tickets {
		page["cursor"] = strconv.Itoa(number + 1)
		page["link"] = fmt.Sprintf("?page=%d", number+1)
		if r.URL.Path == "/header" {
			w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="next"`, page["link"]))
		}
	}
	_ = json.NewEncoder(w).Encode(page) // a killed node does not read it
}

func TestEachItemOfAPagedAPIArrivesOnce(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := newPollCluster(t, "")
	for name, settings := range map[string]string{
		"cursor": `?page={{ $cursor // 0 }}", cursor: .cursor`,
		"link":   `", next: .link`,
		"header": `"`,
	} {
		api := httptest.NewServer(new(ticketAPI))
		t.Cleanup(api.Close)
		c.add(name, tickets, fmt.Sprintf(`type: http-poll, items: .data, id: .id, url: "%s/%s%s`, api.URL, name, settings))
	}
	c.restart(0)
	c.restart(1)
	for round, channel := range []string{"cursor", "link", "header", "cursor"} {
		c.awaitRows(channel, 1+round*tickets/5)
		c.killOwner(channel)
	}
	c.wantEachRowOnce()

	// The links are read again from the first page, by a node that has just started.
	c.killOwner("link")
	enginetest.Eventually(t, func() error {
		var channel struct {
			Poll struct {
				Cursor     string
				NextPollAt time.Time `json:"next_poll_at"`
			}
		}
		c.nodes[0].call(http.MethodGet, "/api/v1/channels/link", "", &channel)
		if channel.Poll.Cursor != "" || time.Until(channel.Poll.NextPollAt) < 10*time.Second {
			return fmt.Errorf("the poll has not ended: %+v", channel.Poll)
		}
		return nil
	})
	c.wantEachRowOnce()
}
