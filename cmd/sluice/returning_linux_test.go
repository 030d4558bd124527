package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestRowsThatAStatementDeletedSurviveAKill(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const rows = 5000
	shop := pgtest.URL(t)
	database := pgtest.URL(t)
	conn, err := pgx.Connect(t.Context(), shop)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(context.Background())
	if _, err := conn.Exec(t.Context(), fmt.Sprintf(`CREATE TABLE outbox AS SELECT generate_series(1, %d) AS n`, rows)); err != nil {
		t.Fatal(err)
	}
	r := &route{t: t}
	hang := func(request *http.Request) { <-request.Context().Done() }
	r.delivered.Store(&hang)
	endpoint := httptest.NewServer(r)
	t.Cleanup(endpoint.Close)
	channels := writeChannel(t, fmt.Sprintf(`
name: orders
devices:
  - {name: store, type: queue}
  - {name: take, type: postgres, url: %q, statement: DELETE FROM outbox RETURNING n, into: body, rows: all}
  - {name: erp, type: http-send, url: %q}`, shop, endpoint.URL))

	p := serveCapped(t, nil, channels, database)
	p.call(http.MethodPost, store+"/messages", "tick", nil)
	r.awaitDeliveries(1)
	p.kill()
	r.delivered.Store(nil)
	// A row that comes later belongs to the next message.
	if _, err := conn.Exec(t.Context(), `INSERT INTO outbox VALUES (0)`); err != nil {
		t.Fatal(err)
	}

	serveCapped(t, nil, channels, database).await(counts{Processed: 1})
	bodies, _ := r.deliveries()
	var got []struct{ N int }
	if err := json.Unmarshal([]byte(bodies[len(bodies)-1]), &got); err != nil || len(got) != rows || len(bodies) != 2 || bodies[0] != bodies[1] {
		t.Errorf("the last of %d deliveries has %d rows (%v), want the same %d as the first", len(bodies), len(got), err, rows)
	}
	var left int
	if err := conn.QueryRow(t.Context(), `SELECT count(*) FROM outbox`).Scan(&left); err != nil || left != 1 {
		t.Errorf("%d rows are left (%v), want the later one", left, err)
	}
}
