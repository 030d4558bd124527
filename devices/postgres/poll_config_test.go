package postgres_test

import (
	"fmt"
	"testing"

	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
)

const anyURL = "postgres://user@127.0.0.1:1/shop"

func TestQueriesThatCannotWorkAreRefused(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT * FROM t WHERE id > $1":                                                 "must end with ORDER BY id",
		"SELECT * FROM t WHERE id > $1 ORDER BY name, id":                               "must end with ORDER BY id",
		"SELECT * FROM t WHERE id > $1 ORDER BY id DESC":                                "must end with ORDER BY id",
		"SELECT * FROM t WHERE id > $1 ORDER BY -id":                                    "must end with ORDER BY id",
		"SELECT * FROM t WHERE id > $1 -- ORDER BY id":                                  "must end with ORDER BY id",
		"SELECT * FROM t WHERE id > $1 /* /* a */ ORDER BY id */":                       "must end with ORDER BY id",
		"SELECT rank() OVER (ORDER BY id), $x$ ORDER BY id $x$ FROM t WHERE id > $1":    "must end with ORDER BY id",
		"SELECT * FROM t ORDER BY id":                                                   "write WHERE id > $1",
		"SELECT * FROM t WHERE id > $1 AND kind = $2 ORDER BY id":                       "one parameter",
		"SELECT * FROM t WHERE id>=$1 ORDER BY id":                                      "write > $1",
		"SELECT * FROM t WHERE id > {{ $cursor }} ORDER BY id":                          "takes no {{ }}",
		"SELECT * FROM t WHERE id > $1 ORDER BY id LIMIT 5 OFFSET 5":                    "OFFSET would skip",
		"SELECT * FROM t WHERE id > $1 ORDER BY id LIMIT 0":                             "plain number",
		"SELECT * FROM t WHERE id > $1 ORDER BY id LIMIT 5 * 2":                         "plain number",
		"SELECT * FROM t WHERE id > $1 ORDER BY id FOR UPDATE SKIP LOCKED":              "must not lock",
		"WITH p AS (SELECT * FROM t WHERE id > $1 LIMIT 9) SELECT * FROM p ORDER BY id": "move it to the end",
		"WITH p AS (DELETE FROM t WHERE id > $1 RETURNING *) SELECT * FROM p":           "must not change rows",
		"DELETE FROM t RETURNING *":                                                     "must begin with SELECT",
		"SELECT 1; SELECT 2":                                                            "one statement",
		"-- nothing":                                                                    "must begin with SELECT",
	} {
		devicetest.Refuse(t, postgres.PollKind(), fmt.Sprintf("url: %s\ncursor: id\nquery: %q", anyURL, query), want)
	}
}

func TestQueriesAsPeopleWriteThemAreAccepted(t *testing.T) {
	for _, query := range []string{
		"select * from t where id>$1 order by ID asc limit 5;",
		"SELECT * FROM t WHERE id > $1\r\nORDER BY t.id, name -- oldest first",
		`SELECT * FROM t WHERE $1 < "id" ORDER BY "id" NULLS LAST FETCH FIRST 10 ROWS ONLY`,
		"SELECT e.number AS id FROM t e WHERE e.number > $1 ORDER BY e.number",
		"SELECT id, t.limit, 'a;b $2', E'\\' order' FROM t WHERE id > $1 ORDER BY 1",
		"SELECT id, (SELECT name FROM u WHERE u.id = t.u LIMIT 1), substring(a FROM 1 FOR 2) FROM t WHERE id > $1 ORDER BY id",
	} {
		devicetest.Config(t, postgres.PollKind(), fmt.Sprintf("url: %s\ncursor: id\nquery: %q", anyURL, query))
	}
}

func TestRefusedPollSettings(t *testing.T) {
	const cursor = "query: SELECT * FROM t WHERE id > $1 ORDER BY id\ncursor: id\n"
	const outbox = "query: SELECT * FROM t\n"
	for settings, want := range map[string]string{
		outbox: "set cursor, or for an outbox",
		outbox + "after_store: DELETE FROM t WHERE id = ANY($1)":                   "an outbox needs id",
		outbox + "id: id\nafter_store: DELETE FROM t":                              "ANY($1)",
		outbox + "id: id\nafter_store: DELETE FROM t WHERE id = $1":                "ANY($1)",
		outbox + "id: id\nafter_store: DELETE FROM t WHERE id IN ($1)":             "ANY($1)",
		outbox + "id: id\nstart: 1\nafter_store: DELETE FROM t WHERE id = ANY($1)": "no cursor to start from",
		cursor + "after_store: DELETE FROM t WHERE id = ANY($1)":                   "either cursor or after_store",
		cursor + "start: yesterday":                                                "write a number, or a time",
		cursor + "every: 1s\ncron: '@hourly'":                                      "keep one of the two",
		cursor + "every: 0s":                                                       "at least 10ms",
		cursor + "cron: often":                                                     "cron",
		cursor + "zone: Europe/Berlin":                                             "only to cron",
	} {
		devicetest.Refuse(t, postgres.PollKind(), "url: "+anyURL+"\n"+settings, want)
	}
}
