package postgres_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// A fixture is a user's database.
type fixture struct {
	*testing.T
	url  string
	conn *pgx.Conn
}

func newFixture(t *testing.T, schema string) fixture {
	t.Helper()
	f := connectTo(t, pgtest.URL(t))
	f.exec(schema)
	return f
}

func connectTo(t *testing.T, url string) fixture {
	t.Helper()
	f := fixture{T: t, url: url}
	var err error
	f.conn, err = pgx.Connect(t.Context(), f.url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.conn.Close(context.Background()) })
	return f
}

func (f fixture) exec(sql string) {
	f.Helper()
	if _, err := f.conn.Exec(f.Context(), sql); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) text(query string) (text string) {
	f.Helper()
	if err := f.conn.QueryRow(f.Context(), "SELECT coalesce(("+query+")::text, '')").Scan(&text); err != nil {
		f.Fatal(err)
	}
	return text
}

func (f fixture) expect(query, want string) {
	f.Helper()
	if got := f.text(query); got != want {
		f.Errorf("%s gave %s, want %s", query, got, want)
	}
}

func settings(url, statement string, more ...string) string {
	return fmt.Sprintf("url: %q\nstatement: %q\n%s", url, statement, strings.Join(more, "\n"))
}

func (f fixture) open(statement string, more ...string) devices.KeyKeeper {
	f.Helper()
	return devicetest.Open(f, postgres.Kind(), settings(f.url, statement, more...)).(devices.KeyKeeper)
}

func openWith(t *testing.T, env devices.Env, settings string) devices.Processor {
	t.Helper()
	opened, err := postgres.Kind().Open(devicetest.Config(t, postgres.Kind(), settings), env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { opened.(io.Closer).Close() })
	return opened.(devices.Processor)
}

// keyed makes a message of each KEY:BODY.
func keyed(entries ...string) (messages []*devices.Message) {
	for _, entry := range entries {
		key, body, _ := strings.Cut(entry, ":")
		m := devices.NewMessage([]byte(body))
		m.Key = key
		messages = append(messages, m)
	}
	return messages
}

func outcomes(results []devices.Result) string {
	var words []string
	for _, result := range results {
		words = append(words, string(result.Outcome))
	}
	return strings.Join(words, " ")
}

func expectResult(t *testing.T, got devices.Result, outcome devices.Outcome, permanent bool, reason string) {
	t.Helper()
	if got.Outcome != outcome || got.Permanent != permanent || !strings.Contains(got.Reason, reason) {
		t.Errorf("got %+v, want %s (permanent: %t) with %q", got, outcome, permanent, reason)
	}
}
