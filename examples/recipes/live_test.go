package recipes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recipe returns a recipe's text, with each old address replaced by a new one.
func recipe(t *testing.T, file string, oldAndNew ...string) string {
	text, err := os.ReadFile(file)
	must(t, err)
	return strings.NewReplacer(oldAndNew...).Replace(string(text))
}

// newShop returns a database with a schema, and a function that gives the text result of a query.
func newShop(t *testing.T, schema string) (url string, query func(sql string) string) {
	url = pgtest.URL(t)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	_, err = conn.Exec(t.Context(), schema)
	must(t, err)
	return url, func(sql string) (text string) {
		must(t, conn.QueryRow(t.Context(), sql).Scan(&text))
		return text
	}
}

func TestTheOutboxReachesSQSInOrder(t *testing.T) {
	sqstest.Setenv(t)
	server := sqstest.StartLocal(t)
	queue, queueURL := server.Queue(t, true, nil)
	const rows, orders = 1200, 7
	url, query := newShop(t, fmt.Sprintf(`CREATE TABLE outbox (id bigserial PRIMARY KEY, order_id text, payload jsonb);
		INSERT INTO outbox SELECT n, n %% %d, jsonb_build_object('n', n) FROM generate_series(0, %d) n`, orders, rows-1))
	node := enginetest.Start(t, enginetest.Setup{
		Kinds:    builtin.Kinds(),
		Channels: []string{recipe(t, "outbox.yaml", "order-events.fifo", queue+"\n    endpoint: "+server.URL)},
		Env:      map[string]string{"SHOP_URL": url},
	})
	enginetest.AwaitCounts(t, node.MustQueue(t, "outbox", "store"), record.Counts{Processed: rows})

	next := []int{0, 1, 2, 3, 4, 5, 6}
	for received := 0; received < rows; {
		out, err := server.Client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &queueURL, MaxNumberOfMessages: 10})
		must(t, err)
		if len(out.Messages) == 0 {
			t.Fatalf("SQS has %d messages of %d", received, rows)
		}
		for _, m := range out.Messages {
			var n int
			_, err := fmt.Sscanf(*m.Body, `{"n":%d}`, &n)
			if err != nil || n != next[n%orders] {
				t.Fatalf("got %s, want one of %v (%v)", *m.Body, next, err)
			}
			next[n%orders] += orders
			received++
			_, err = server.Client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: &queueURL, ReceiptHandle: m.ReceiptHandle})
			must(t, err)
		}
	}
	enginetest.Eventually(t, func() error {
		if left := query("SELECT count(*)::text FROM outbox"); left != "0" {
			return fmt.Errorf("the outbox has %s rows", left)
		}
		return nil
	})
}

func TestAPartnersFileIsLoadedAndSummedUpByMail(t *testing.T) {
	partner := sftptest.Start(t)
	mail := smtptest.Start(t, smtptest.Options{})
	url, query := newShop(t, "CREATE TABLE stock (sku text PRIMARY KEY, quantity int)")
	knownHosts := filepath.Join(t.TempDir(), "known_hosts")
	entry := "[" + strings.Replace(partner.Address, ":", "]:", 1) + " " + partner.HostKeys[0] + "\n"
	must(t, os.WriteFile(knownHosts, []byte(entry), 0o600))
	must(t, os.WriteFile(filepath.Join(partner.Dir, "monday.csv"), []byte("\ufeffsku;quantity\r\n007;12\r\n008;many\r\n009;0\r\n"), 0o600))

	node := enginetest.Start(t, enginetest.Setup{
		Kinds: builtin.Kinds(),
		Channels: []string{
			recipe(t, "stock.yaml", "/etc/sluice/known_hosts", knownHosts,
				"sftp://shop@sftp.example.com/outbox", partner.URL("")+"\n    settle: 0s\n    poll: 100ms"),
			recipe(t, "stock-mail.yaml"),
		},
		Env:     map[string]string{"SHOP_URL": url, "PARTNER_KEY": partner.PrivateKey},
		Options: engine.Options{SMTP: mail.SMTP()},
	})
	enginetest.AwaitCounts(t, node.MustQueue(t, "stock-mail", "summaries"), record.Counts{Processed: 1})

	mails := mail.Mails()
	if len(mails) != 1 || mails[0].Subject != "monday.csv: 2 of 3 rows loaded" || !strings.Contains(mails[0].Text, "Rows with errors: 1") {
		t.Errorf("the mails are %+v", mails)
	}
	if got := query("SELECT string_agg(sku || '=' || quantity, ' ' ORDER BY sku) FROM stock"); got != "007=12 009=0" {
		t.Errorf("the table has %s", got)
	}
	enginetest.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(partner.Dir, "done", "monday.csv"))
		return err
	})
}
