package mail_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mail"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

func TestWhatAReplyMeans(t *testing.T) {
	const second = "RCPT TO:<bo@"
	for _, c := range []struct {
		command, answer, sort, reason string
		mails                         int
	}{
		{"EHLO", smtptest.HangUp, "outage", "cannot connect", 0},
		{"MAIL", "550 5.7.1 not yours", "outage", "refused the sender sluice@example.com: 550 5.7.1 not yours", 0},
		{"MAIL", "250-" + strings.Repeat("x", 2<<20), "outage", "longer than 1MB", 0},
		{second, "450 4.2.0 later", "outage", "450 4.2.0 later", 0},
		{second, "452 4.5.3 too many recipients", "doubtful", "452 4.5.3 too many", 0},
		{second, "452 too many", "doubtful", "452", 0},
		{second, "552 too many", "doubtful", "552", 0},
		{second, "452 4.3.1 the disk is full", "outage", "452", 0},
		{"RCPT", "452 later", "outage", "452", 0},
		{second, "530 5.7.0 sign in", "outage", "530", 0},
		{second, "553 5.1.8 no such sender", "outage", "553", 0},
		{second, smtptest.HangUp, "outage", "failed", 0},
		{second, "550 5.1.1 unknown", "refusal", "recipient bo@example.com, so nobody got the mail: 550 5.1.1 unknown", 0},
		{second, "550-5.2.1 the mailbox\r\n550 5.2.1 is closed", "refusal", "is closed", 0},
		{second, "554 5.7.1 relaying denied", "doubtful", "bo@example.com", 0},
		{second, "550 no", "doubtful", "550 no", 0},
		{"DATA", "451 later", "outage", "451", 0},
		{"DATA", "554 no", "doubtful", "554", 0},
		{".", "452 4.3.1 full", "outage", "452", 0},
		{".", "552 too large", "refusal", "refused the mail: 552 too large", 0},
		{".", "554 5.6.0 bad content", "refusal", "554", 0},
		{".", "550 5.4.5 daily quota", "doubtful", "550", 0},
		{".", smtptest.HangUp, "unanswered", "may have taken it", 1},
		{".", "nonsense", "unanswered", "may have taken it", 1},
		{".", "200 fine", "pass", "", 1},
		{"QUIT", "500 no", "pass", "", 1},
		{"QUIT", smtptest.HangUp, "pass", "", 1},
		{"QUIT", smtptest.Silence, "pass", "", 1},
	} {
		t.Run(fmt.Sprintf("%s %.20s", c.command, c.answer), func(t *testing.T) {
			server := smtptest.Start(t, answering(c.command, c.answer))
			m := message("text")
			wantResult(t, open(t, server, simple+"cc: bo@example.com").Process(t.Context(), m), c.sort, c.reason)
			if got := len(server.Mails()); got != c.mails {
				t.Errorf("the server has %d mails, want %d", got, c.mails)
			}
			exchange := m.TakeNotes().Exchange
			if c.sort == "refusal" && !strings.HasPrefix(exchange.Status, c.answer[:3]) {
				t.Errorf("the history has %+v", exchange)
			}
		})
	}
}

func TestEveryRecipientIsTriedAndTheWorstReplyDecides(t *testing.T) {
	const later, unknown, denied = "450 4.2.0 greylisted", "550 5.1.1 unknown", "554 5.7.1 denied"
	for _, c := range []struct {
		answers      []string
		sort, reason string
	}{
		{[]string{later, later, later}, "outage", "a@example.com"},
		{[]string{later, "", unknown}, "refusal", "c@example.com, so nobody got the mail: " + unknown},
		{[]string{denied, unknown, later}, "refusal", "b@example.com"},
		{[]string{later, denied, later}, "doubtful", denied},
		{[]string{unknown, smtptest.HangUp}, "refusal", unknown},
		{[]string{later, "421 closing"}, "outage", later},
	} {
		var tried atomic.Int64
		server := smtptest.Start(t, smtptest.Options{Answer: func(command string) string {
			if !strings.HasPrefix(command, "RCPT") {
				return ""
			}
			return c.answers[min(int(tried.Add(1)), len(c.answers))-1]
		}})
		device := open(t, server, "to: [a@example.com, b@example.com, c@example.com]\nsubject: s")
		wantResult(t, device.Process(t.Context(), message("text")), c.sort, c.reason)
		if int(tried.Load()) != len(c.answers) || len(server.Mails()) > 0 {
			t.Errorf("%q: the server got %d recipients and %d mails", c.answers, tried.Load(), len(server.Mails()))
		}
	}
}

func TestTheLetterCaseOfADomainDoesNotMakeAnotherRecipient(t *testing.T) {
	got := deliver(t, simple+"cc: [ann@EXAMPLE.com, Ann@example.com]", message("text"))
	equal(t, "the recipients", strings.Join(got.To, " "), "ann@example.com Ann@example.com")
}

func TestARefusedSenderFromTheMessageIsDoubtful(t *testing.T) {
	server := smtptest.Start(t, answering("MAIL", "550 5.1.8 not yours"))
	result := open(t, server, simple+"from: '{{ .v }}'").Process(t.Context(), withValue("x@example.org"))
	wantResult(t, result, "doubtful", "the sender x@example.org")
}

func TestAContextThatEndsWhileTheServerIsSilent(t *testing.T) {
	for command, sort := range map[string]string{"DATA": "outage", ".": "unanswered"} {
		ctx, cancel := context.WithCancel(t.Context())
		server := smtptest.Start(t, smtptest.Options{Answer: func(got string) string {
			if got != command {
				return ""
			}
			cancel()
			return smtptest.Silence
		}})
		wantResult(t, open(t, server, simple).Process(ctx, message("text")), sort, "canceled")
		cancel()
	}
}

func TestAConnectionThatIsLostWithinTheContentIsDoubtful(t *testing.T) {
	// The server closes without reading, and the content is larger than the sockets' buffers.
	server := smtptest.Start(t, smtptest.Options{DropsContent: true})
	result := open(t, server, simple+"attach: a").Process(t.Context(), message(strings.Repeat("x", 24<<20)))
	wantResult(t, result, "doubtful, transient", "failed")
}

func TestTheServersExtensions(t *testing.T) {
	commands := make(chan string, 2)
	server := smtptest.Start(t, smtptest.Options{Extensions: []string{"SIZE 2000", "SMTPUTF8"}, Answer: func(command string) string {
		if strings.HasPrefix(command, "MAIL") {
			commands <- command
		}
		return ""
	}})
	device := open(t, server, "to: '{{ .v }}@example.com'\nsubject: s")
	for user, want := range map[string]string{"jo": "", "jö": " SMTPUTF8"} {
		if result := device.Process(t.Context(), withValue(user)); result.Outcome != devices.Passed {
			t.Fatalf("got %+v", result)
		}
		equal(t, "the command", <-commands, "MAIL FROM:<sluice@example.com>"+want)
	}
	large := message(`{"v": "jo"}` + strings.Repeat(" ", 2000))
	wantResult(t, device.Process(t.Context(), large), "refusal", "the server takes at most 2000")
}

func TestADevicesOwnServer(t *testing.T) {
	cert := certtest.New(t)
	guarded := smtptest.Options{TLS: cert.Config, User: "shop", Password: "hush-hush"}
	implicit := guarded
	implicit.Implicit = true
	credential := base64.StdEncoding.EncodeToString([]byte("\x00shop\x00hush-hush"))
	echoing := guarded
	echoing.Answer = answering("AUTH", "535 bad hush-hush "+credential).Answer
	trusted := ", ca_file: " + cert.File
	for _, c := range []struct {
		server                 smtptest.Options
		settings, sort, reason string
	}{
		{guarded, trusted, "pass", ""},
		{implicit, trusted + ", tls: tls", "pass", ""},
		{guarded, "", "outage", "certificate"},
		{smtptest.Options{User: "shop", Password: "hush-hush"}, "", "outage", "STARTTLS"},
		{echoing, trusted, "outage", "535 bad [redacted] [redacted]"},
	} {
		server := smtptest.Start(t, c.server)
		settings := fmt.Sprintf("%sfrom: a@example.com\nsmtp: {server: '%s', user: shop, password: hush-hush%s}", simple, server.Address, c.settings)
		device := devicetest.Open(t, mail.SendKind(), settings)
		if err := device.(devices.Prober).Probe(t.Context()); (err == nil) != (c.sort == "pass") {
			t.Errorf("%s: the start-up check gave %v", c.settings, err)
		}
		m := message("text")
		wantResult(t, device.Process(t.Context(), m), c.sort, c.reason)
		if status := m.TakeNotes().Exchange.Status; strings.Contains(status, "hush") {
			t.Errorf("the history has %q", status)
		}
		if mails := server.Mails(); (len(mails) == 1 && mails[0].Secure) != (c.sort == "pass") {
			t.Errorf("%s: the server has %+v", c.settings, mails)
		}
	}
}
