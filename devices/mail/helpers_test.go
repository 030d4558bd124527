package mail_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mail"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

// simple is the least that a device needs.
const simple = "to: ann@example.com\nsubject: s\n"

// open returns a device for which server is the one of the flags.
func open(t *testing.T, server *smtptest.Server, settings string) devices.Processor {
	t.Helper()
	env := devicetest.Env(t)
	env.SMTP = server.SMTP()
	device, err := mail.SendKind().Open(devicetest.Config(t, mail.SendKind(), settings), env)
	if err != nil {
		t.Fatal(err)
	}
	return device.(devices.Processor)
}

func message(body string) *devices.Message {
	m := devices.NewMessage([]byte(body))
	m.IdempotencyKey = "key1"
	return m
}

// withValue returns a message whose field v is value.
func withValue(value any) *devices.Message {
	body, _ := json.Marshal(map[string]any{"v": value})
	return message(string(body))
}

// deliver sends a message, and returns the mail that arrives.
func deliver(t *testing.T, settings string, m *devices.Message) smtptest.Mail {
	t.Helper()
	server := smtptest.Start(t, smtptest.Options{})
	result := open(t, server, settings).Process(t.Context(), m)
	mails := server.Mails()
	if result.Outcome != devices.Passed || len(mails) != 1 {
		t.Fatalf("got %+v and %d mails", result, len(mails))
	}
	return mails[0]
}

func wantResult(t *testing.T, got devices.Result, sort, reason string) {
	t.Helper()
	if devicetest.Sort(got) != sort || !strings.Contains(got.Reason, reason) {
		t.Errorf("got %s with %q, want %s with %q", devicetest.Sort(got), got.Reason, sort, reason)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

// answering returns a server's options that give one answer to the commands with a prefix.
func answering(prefix, answer string) smtptest.Options {
	return smtptest.Options{Answer: func(command string) string {
		if strings.HasPrefix(command, prefix) {
			return answer
		}
		return ""
	}}
}
