package recipes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

// newShop returns a database with the tables that the manual shows, and a function that gives the text result of a query.
// It also runs setup there.
func newShop(t *testing.T, setup string) (url string, query func(sql string) string) {
	page, err := os.ReadFile("../../docs/recipes.md")
	must(t, err)
	var schema strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllSubmatch(page, -1) {
		schema.Write(block[1])
	}
	url = pgtest.URL(t)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	_, err = conn.Exec(t.Context(), schema.String()+setup)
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
	url, query := newShop(t, fmt.Sprintf(`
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

func TestANightlyFileIsLoadedAndItsSummaryRecorded(t *testing.T) {
	url, query := newShop(t, "")
	inbox := t.TempDir()
	must(t, os.WriteFile(filepath.Join(inbox, "monday.csv"), []byte("Artikel;Name;Preis\r\nA1;K\xe4se;1.234,50\r\nA2;Brot;teuer\r\n"), 0o600))
	node := enginetest.Start(t, enginetest.Setup{
		Kinds:    builtin.Kinds(),
		Channels: []string{recipe(t, "prices.yaml", "/srv/inbox", inbox+"\n    settle: 0s\n    poll: 100ms"), recipe(t, "reports.yaml")},
		Env:      map[string]string{"SHOP_URL": url},
	})
	enginetest.AwaitCounts(t, node.MustQueue(t, "reports", "loads"), record.Counts{Processed: 1})

	if got := query("SELECT string_agg(prices::text, ' ') FROM prices"); got != "(A1,Käse,1234.50)" {
		t.Errorf("the prices are %s", got)
	}
	if got := query("SELECT (file_name, total, errored)::text FROM loads"); got != "(monday.csv,2,1)" {
		t.Errorf("the summary is %s", got)
	}
}

func TestACorrectedLabResultReplacesTheEarlierOne(t *testing.T) {
	url, query := newShop(t, "")
	inbox := t.TempDir()
	for number, value := range []string{"5.1", "5.4"} {
		message := "MSH|^~\\&|LIS||||20260304||ORU^R01|1|P|2.5.1\rPID|1||1001\rOBR|1||L7||||202603041305\rOBX|1|NM|K||" + value + "|mmol/L\r"
		must(t, os.WriteFile(filepath.Join(inbox, fmt.Sprintf("%d.hl7", number)), []byte(message), 0o600))
	}
	node := enginetest.Start(t, enginetest.Setup{
		Kinds: builtin.Kinds(),
		Channels: []string{recipe(t, "results.yaml", "mllp-listen", "file-read",
			"listen: 127.0.0.1:2576", "folder: "+inbox+"\n    order: name\n    settle: 0s\n    poll: 100ms")},
		Env: map[string]string{"RESULTS_URL": url},
	})
	enginetest.AwaitCounts(t, node.MustQueue(t, "results", "rows"), record.Counts{Processed: 2})

	got := query("SELECT string_agg(concat_ws(' ', patient, order_id, test, value, unit, taken AT TIME ZONE 'UTC'), '; ') FROM results")
	if got != "1001 L7 K 5.4 mmol/L 2026-03-04 19:05:00" {
		t.Errorf("the table has %s", got)
	}
}

func TestAPartnersFileIsLoadedAndSummedUpByMail(t *testing.T) {
	partner := sftptest.Start(t)
	mail := smtptest.Start(t, smtptest.Options{})
	url, query := newShop(t, "")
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
