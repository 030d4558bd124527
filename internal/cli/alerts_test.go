package cli

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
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
		_, err := flags.options([]*config.Channel{channel})
		if err == nil {
			_, err = flags.smtp(slog.New(slog.DiscardHandler))
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAReloadRefusesNoticesThatCannotBeDelivered(t *testing.T) {
	t.Parallel()
	files := channelFiles{path: t.TempDir()}
	text := "name: c\ndevices: [{name: q, type: queue, notify: [{email: ops@example.com}]}]"
	if err := os.WriteFile(filepath.Join(files.path, "c.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	mailing := alertFlags{SMTPServer: "127.0.0.1:587", NotifyQueue: "c/q"}
	if channels, findings := mailing.loadFor(files)(); len(channels) != 1 || findings != nil {
		t.Errorf("got %d channels and %v, want one and no findings", len(channels), findings)
	}
	mailing.NotifyQueue = "c/removed"
	for want, flags := range map[string]alertFlags{"c.yaml:1:1: notices go to ops@example.com": {}, "has the queue c/removed": mailing} {
		if _, findings := flags.loadFor(files)(); !strings.Contains(findings.String(), want) {
			t.Errorf("got %v, want %q", findings, want)
		}
	}
}

func TestMailSendNeedsAMailServer(t *testing.T) {
	t.Parallel()
	const own = ", from: a@example.com, smtp: {server: 127.0.0.1:25}"
	for _, c := range []struct {
		settings  string
		flags     alertFlags
		isRefused bool
	}{{"", alertFlags{}, true}, {own, alertFlags{}, false}, {"", alertFlags{SMTPServer: "127.0.0.1:25"}, false}} {
		files := channelFiles{config.Loader{Kinds: builtin.Kinds()}, t.TempDir()}
		text := "name: c\ndevices: [{name: q, type: queue}, {name: m, type: mail-send, to: b@example.com, subject: s" + c.settings + "}]"
		if err := os.WriteFile(filepath.Join(files.path, "c.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		channels, findings := files.load()
		if findings != nil {
			t.Fatal(findings)
		}
		const want = "c/m: mail-send needs a mail server"
		if _, err := c.flags.options(channels); strings.Contains(fmt.Sprint(err), want) != c.isRefused {
			t.Errorf("%+v: the start gave %v", c, err)
		}
		if _, findings := c.flags.loadFor(files)(); strings.Contains(findings.String(), "c.yaml:1:1: "+want) != c.isRefused {
			t.Errorf("%+v: the reload gave %v", c, findings)
		}
	}
}
