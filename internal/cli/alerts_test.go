package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/config"
)

func TestAlertFlagsAreCheckedAtTheStart(t *testing.T) {
	channel, findings := config.Loader{}.Parse("c.yaml", []byte("name: c\ndevices: [{name: q, type: queue, notify: [{email: ops@example.com}]}]"))
	if findings != nil {
		t.Fatal(findings)
	}
	const server, from = "127.0.0.1:587", "sluice@example.com"
	t.Setenv(smtpPasswordVariable, "")
	for want, flags := range map[string]alertFlags{
		"<nil>":                 {SMTPServer: server, SMTPFrom: from, NotifyQueue: "c/q"},
		"needs --smtp-server":   {},
		"a host and a port":     {SMTPServer: "127.0.0.1", SMTPFrom: from},
		"give --smtp-from":      {SMTPServer: server},
		"give both --smtp-user": {SMTPServer: server, SMTPFrom: from, SMTPUser: "me"},
		"has the queue c/other": {NotifyQueue: "c/other"},
		"--notify-email: write": {NotifyEmail: []string{"ops"}},
		"give --console-url":    {ConsoleURL: "sluice"},
	} {
		if _, err := flags.options([]*config.Channel{channel}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
