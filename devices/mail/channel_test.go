package mail_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/cli"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const channel = `
name: c
devices:
- {name: q, type: queue}
- {name: m, type: mail-send, to: '{{ .to }}@example.com', subject: 'For {{ .to }}', body: Hello}
`

// run runs a command on c.yaml, which is one of the files, and checks a part of what it prints.
func run(t *testing.T, files map[string]string, want string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	cli.Run(append(args, filepath.Join(dir, "c.yaml")), builtin.Kinds(), &out, &out)
	if !strings.Contains(out.String(), want) {
		t.Errorf("%s printed no %q:\n%s", args[0], want, &out)
	}
}

func TestOnlyTheRefusedMessagesOfAQueueAreErrored(t *testing.T) {
	var ends atomic.Int64
	server := smtptest.Start(t, smtptest.Options{Answer: func(command string) string {
		switch {
		case strings.Contains(command, "<unknown@"):
			return "550 5.1.1 unknown"
		case strings.Contains(command, "<outside@"):
			return "554 5.7.1 relaying denied"
		case command == "." && ends.Add(1) == 1:
			return smtptest.HangUp
		}
		return ""
	}})
	node := enginetest.Start(t, enginetest.Setup{Channels: []string{channel}, Kinds: builtin.Kinds(), Options: engine.Options{SMTP: server.SMTP()}})
	q := node.MustQueue(t, "c", "q")
	for _, to := range []string{"ann", "unknown", "outside", "bo"} {
		enginetest.Enqueue(t, q, "", fmt.Sprintf(`{"to": %q}`, to))
	}
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 2, Errored: 2})
	mails := server.Mails()
	if len(mails) != 3 {
		t.Fatalf("the server has %d mails, want one twice and another once", len(mails))
	}
	id := func(i int) string { return mails[i].Header.Get("Message-ID") }
	if id(0) != id(1) || id(1) == id(2) || mails[2].Subject != "For bo" {
		t.Errorf("the ids are %s, %s and %s, and the last subject is %q", id(0), id(1), id(2), mails[2].Subject)
	}

	replay := []string{"replay", "--database-url", node.Setup.URL, "--state", "processed", "--json", "--channel"}
	run(t, map[string]string{"c.yaml": channel}, `"same": 2`, replay...)
	for old, edited := range map[string]string{"For": "To", "Hello": "Goodbye", "example.com": "example.org"} {
		run(t, map[string]string{"c.yaml": strings.Replace(channel, old, edited, 1)}, "m would be sent something else", replay...)
	}
}

func TestATestNeedsNoServerAndNoSecrets(t *testing.T) {
	files := map[string]string{"c.yaml": `
name: c
devices:
- {name: q, type: queue}
- name: m
  type: mail-send
  to: '{{ .name }} <{{ .to }}>'
  subject: Order {{ .id }}
  body: Thank you
  html: <b>{{ .name }}</b>
  attach: order.json
- name: own
  type: mail-send
  to: ${secret:OPS}
  from: '{{ .name }} <${secret:SENDER}>'
  subject: s
  attach: [{name: id.txt, content: .id}]
  smtp: {server: '${secret:SERVER}', user: '${secret:SMTP_USER}', password: '${secret:PASSWORD}', ca_file: missing.pem}
`, "c.test.yaml": `
tests:
- name: sent
  input: {json: {id: 7, name: A & B, to: ann@example.com}}
  expect:
    outcome: processed
    sent:
      m:
      - target: ann@example.com
        headers: {To: A & B <ann@example.com>, Subject: Order 7, HTML: <b>A &amp; B</b>, Attachments: order.json}
        body: Thank you
      own: [{body: "7"}]
- name: refused
  input: {json: {id: 7, name: A, to: ann@example.com}}
  replies: {m: {refusal: unknown}}
  expect: {outcome: errored, reason: unknown}
- name: down
  input: {json: {id: 7, name: A, to: ann@example.com}}
  replies: {m: {outage: down}}
  expect: {outcome: queued}
- name: two addresses
  input: {json: {id: 7, name: A, to: 'a@example.com, b@example.com'}}
  expect: {outcome: errored, reason: not exactly one address}
`}
	run(t, files, "is valid", "validate", "--without-secrets")
	run(t, files, "4 passed, 0 failed", "test")
}
