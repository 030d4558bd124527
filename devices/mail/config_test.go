package mail_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mail"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

func TestTheContract(t *testing.T) {
	server := smtptest.Start(t, smtptest.Options{})
	own := simple + "from: a@example.com\nsmtp: {tls: none, server: '" + server.Address + "'}\n"
	devicetest.CheckProcessor(t, mail.SendKind(), own)
	devicetest.CheckProcessor(t, mail.SendKind(), own+"html: '<p>{{ .id }}</p>'\nattach: a.csv")
}

func TestBadSettings(t *testing.T) {
	const own = simple + "from: a@example.com\nsmtp: "
	for settings, want := range map[string]string{
		"subject: s":          "needs a recipient",
		"subject: s\nto: ann": "write one address",
		"subject: s\nto: a@example.com, b@example.com":                    "write a YAML list",
		"subject: s\nto: '{{ .a }}, {{ .b }}'":                            "write a YAML list",
		"subject: s\nto: [{address: a@b.org, list: .a}]":                  "exactly one of address and list",
		"subject: s\nto: [" + strings.Repeat("a@b.org,", 101) + "]":       "may have 100 recipients",
		simple + "from: nobody":                                           "write one address",
		simple + "html: '<a href={{ .a }}>'":                              "placeholder 1 is within a tag",
		simple + `html: '<a href="{{ .a }}" {{ .b }}>'`:                   "placeholder 2 is within a tag",
		simple + "attach: [{name: a, type: message/rfc822}]":              "write a media type",
		simple + "attach: [{name: a, type: \"a/b\\nX: y\"}]":              "write a media type",
		simple + `attach: [{name: a, content: '"{{ .a }}"'}]`:             "content is jq",
		simple + "smtp: {server: 'h:25'}":                                 "needs a sender",
		own + "{server: h}":                                               "write HOST:PORT",
		own + "{server: 'h:25', user: u}":                                 "both user and password",
		own + "{server: 'h:25', tls: none, user: u, password: hush-hush}": "unencrypted",
		own + "{server: 'h:25', tls: none, ca_file: ca.pem}":              "uses no certificate",
	} {
		devicetest.Refuse(t, mail.SendKind(), settings, want)
	}
}

func TestADeviceWithoutAServerDoesNotOpen(t *testing.T) {
	_, err := mail.SendKind().Open(devicetest.Config(t, mail.SendKind(), simple), devicetest.Env(t))
	if !errors.Is(err, mail.ErrNoServer) {
		t.Errorf("got %v", err)
	}
}

func TestDescribe(t *testing.T) {
	config := devicetest.Config(t, mail.SendKind(), simple+"cc: [{list: .team}]")
	equal(t, "the description", config.(devices.Describer).Describe(), "mail to ann@example.com, each of .team")
}
